"""Our own squares, ellipses and hearts, drawn on the factor grid of dSprites. They are not that data set."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SPRITE_FACTORS = {"shape": 3, "scale": 6, "orientation": 40, "x": 32, "y": 32}

_SIDE = 64
_RADIUS = 10  # Pixels, at the largest scale. Positions are one pixel apart.


class Sprites:
    """Each figure is drawn once on a large canvas, and its positions are windows on that."""

    def __init__(self) -> None:
        _, scales, orientations, positions, _ = SPRITE_FACTORS.values()
        canvas = _SIDE + positions - 1
        down, across = np.indices((canvas, canvas), np.float32) - canvas // 2
        radius = _RADIUS * np.linspace(0.5, 1, scales, dtype=np.float32)[:, None, None, None]
        angle = np.linspace(0, 2 * np.pi, orientations, dtype=np.float32)[:, None, None]
        u = (across * np.cos(angle) - down * np.sin(angle)) / radius
        v = -(across * np.sin(angle) + down * np.cos(angle)) / radius
        square, ellipse = np.maximum(abs(u), abs(v)) <= 0.95, (u / 1.3) ** 2 + (v / 0.65) ** 2 <= 1
        heart = u**2 + (1.25 * v + 0.3 - np.sqrt(abs(u))) ** 2 <= 1
        canvases = np.stack([square, ellipse, heart]) * np.uint8(255)
        windows = sliding_window_view(canvases, (_SIDE, _SIDE), axis=(3, 4))
        self.images = windows[:, :, :, ::-1, ::-1].swapaxes(3, 4)

    def __len__(self) -> int:
        return math.prod(self.images.shape[:-2])

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.images[np.unravel_index(rows, self.images.shape[:-2])][..., None]
