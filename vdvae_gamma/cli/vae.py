"""Print a preset's layers, latents and parameter count."""

import argparse
from collections import Counter

from vdvae_gamma.cli.arguments import add_presets
from vdvae_gamma.hps import Kind, Request, add_flags, names_of
from vdvae_gamma.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_presets(parser, positional=True)
    add_flags(parser, only=[*names_of(Kind.MODEL), "dataset", "device"])


def run(args: argparse.Namespace, project: Project) -> None:
    request = Request.from_args(args, project.presets)
    H = request.starting_on(request.get("device")).resolve()

    import torch

    if H.model == "text":
        from vdvae_gamma.models.text import TextVAE

        with torch.device("meta"):
            print(TextVAE(H, H.max_words).describe())
        return
    with torch.device("meta"):
        print(project.image_model(H).describe())
    if H.model == "single":
        return
    blocks, layers = (Counter(spec.resolution for spec in specs) for specs in (H.encoder_specs, H.decoder_specs))
    print("resolution  width  encoder blocks  layers  latent units")
    for r in sorted(blocks | layers):
        print(f"{r:10}  {H.width_at(r):5}  {blocks[r]:14}  {layers[r]:6}  {layers[r] * H.zdim * r * r:12,}")
