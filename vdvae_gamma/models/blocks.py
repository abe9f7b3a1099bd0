"""VDVAE's bottleneck block. Maps are [N, C, H, W] in shape and channels last in memory."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Pointwise(nn.Conv2d):
    """A 1×1 convolution. On channels-last maps it is a matrix product, which has less overhead."""

    def forward(self, x: Tensor) -> Tensor:
        return pointwise(x, self.weight, self.bias)


def conv(inputs: int, outputs: int, kernel: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """A convolution that keeps the resolution, with torch's initial weights times `gain` and no offset."""
    layer = (Pointwise if kernel == 1 else nn.Conv2d)(inputs, outputs, kernel, padding=kernel // 2)
    with torch.no_grad():
        layer.weight.mul_(gain)
        bias_of(layer).zero_()
    return layer


def bias_of(layer: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias


def gelu(x: Tensor) -> Tensor:
    """Through a view that counts as contiguous, for which a CPU has a kernel nearly twice as fast."""
    return F.gelu(x.movedim(1, -1)).movedim(-1, 1)


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1×1 convolution as a matrix product, which takes a slice of a weight without copying it."""
    return F.linear(x.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)


def pointwise_fp32(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For the heads that feed a distribution. In bf16 they would cost up to 0.02 bpd."""
    with torch.autocast(x.device.type, enabled=False):
        return pointwise(x.to(weight.dtype), weight, bias)


class Bottleneck(nn.Module):
    """Four convolutions, 1×1, 3×3, 3×3 and 1×1, each after a GELU."""

    def __init__(self, inputs: int, middle: int, outputs: int, resolution: int, gain: float = 1.0) -> None:
        super().__init__()
        kernel = 3 if resolution > 2 else 1
        self.c1 = conv(inputs, middle)
        self.c2 = conv(middle, middle, kernel)
        self.c3 = conv(middle, middle, kernel)
        self.c4 = conv(middle, outputs, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.c4(self.middle(self.c1(gelu(x))))

    def middle(self, x: Tensor) -> Tensor:
        """From the output of `c1` to the input of `c4`."""
        return gelu(self.c3(gelu(self.c2(gelu(x)))))


class Residual(Bottleneck):
    def __init__(self, width: int, middle: int, resolution: int, gain: float) -> None:
        super().__init__(width, middle, width, resolution, gain)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
