"""The linear gamma belief network (Zhou, Cong and Chen, 2016) and its samplers. Nothing here needs torch.

Layers count up from 0, next to the data, and every array has a row for each document or lower unit.
docs/gbn.md has the model and its notation.
"""
