"""VDVAE's layer strings: `RxN` is N blocks at resolution R, `RdK` pools K-fold, `RmS` mixes in S."""

import re
from typing import NamedTuple

from vdvae_gamma.errors import UserError

MAX_BLOCKS_AN_ENTRY = 9999


class LayerSpec(NamedTuple):
    resolution: int
    link: int | None  # In the encoder a pooling factor; in the decoder the resolution mixed in.


def parse_encoder(text: str) -> list[LayerSpec]:
    blocks = _parse(text, "enc_blocks", link="d")
    expected = blocks[0].resolution
    for resolution, pooling in blocks:
        if resolution != expected:
            raise UserError(f"--enc_blocks has a block at resolution {resolution} where the map is {expected}")
        if resolution % (pooling or 1):
            raise UserError(f"--enc_blocks cannot pool resolution {resolution} {pooling}-fold")
        expected //= pooling or 1
    return blocks


def parse_decoder(text: str) -> list[LayerSpec]:
    layers = _parse(text, "dec_blocks", link="m")
    for index, (resolution, mixin) in enumerate(layers):
        if mixin is not None and (resolution % mixin or mixin not in {r for r, _ in layers[:index]}):
            raise UserError(
                f"--dec_blocks: in {resolution}m{mixin}, {mixin} must be an earlier layer's resolution "
                f"and divide {resolution}"
            )
    return layers


def parse_widths(text: str) -> dict[int, int]:
    widths = {}
    for entry in filter(None, text.replace(" ", "").split(",")):
        match = re.fullmatch(r"([1-9]\d*):([1-9]\d*)", entry)
        if not match:
            raise UserError(f"--custom_width_str: {entry!r} is not RESOLUTION:WIDTH")
        widths[int(match[1])] = int(match[2])
    return widths


def parse_units(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d{0,4}([,-][1-9]\d{0,4})*", text := text.replace(" ", "")):
        raise UserError(f"--widths must be numbers of units, as in 256,128, not {text!r}")
    return list(map(int, re.split("[,-]", text)))


def _parse(text: str, flag: str, link: str) -> list[LayerSpec]:
    specs = []
    for entry in filter(None, text.replace(" ", "").lower().split(",")):
        match = re.fullmatch(rf"([1-9]\d*)(?:x(\d+)|{link}([1-9]\d*))?", entry)
        if not match:
            raise UserError(f"--{flag}: {entry!r} is not of the form R, RxN or R{link}K")
        count = int(match[2] or 1)
        if count > MAX_BLOCKS_AN_ENTRY:
            raise UserError(f"--{flag}: {entry!r} has more than {MAX_BLOCKS_AN_ENTRY} blocks")
        specs += [LayerSpec(int(match[1]), int(match[3]) if match[3] else None)] * count
    if not specs:
        raise UserError(f"no --{flag}: name a preset, as in --hps cifar10 or --hps demo")
    return specs
