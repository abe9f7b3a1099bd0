"""The one trainer: its state, its step, the step's capture, and the loop around it."""
