"""Very deep VAEs with non-negative latents. Importing the package loads nothing else."""
