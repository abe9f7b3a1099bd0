"""Training and using a model keep the host's tensors apart from the device's. This needs no GPU."""

from pathlib import Path

import numpy as np
import pytest
import torch
from elsewhere import DEVICE, Elsewhere
from helpers import RUN, TINY_FLAGS

import vdvae_gamma
from vdvae_gamma import ranks


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch):
    monkeypatch.setattr(ranks, "_claim_device", lambda name, local_rank: DEVICE)
    with Elsewhere():
        yield


def test_the_stand_in_refuses_what_cuda_does():
    here, there = torch.arange(3), torch.nn.Linear(3, 3).to(DEVICE).bias.detach().long()
    for mistake in (lambda: there + here, lambda: here[there], there.numpy, lambda: np.asarray(there.exp())):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()
    assert (there[here] * here.sum() + here.to(there)).device == DEVICE != there.cpu().device


@pytest.mark.parametrize(
    ("flags", "inputs"),
    [
        ([*TINY_FLAGS, "--optimizer", "muon", "--posterior", "gamma"], "pictures.npy"),
        (["--hps", "sprites,factor_vae", "--n_batch", 8], "pictures.npy"),
        (["--hps", "text", "--dataset", "counts.npy", "--widths", "8,4,2", "--warm_sweeps", 2], "counts.npy"),
    ],
)
def test_a_model_is_trained_resumed_and_used(cli, flags, inputs):
    generator = np.random.default_rng(0)
    np.save("pictures.npy", generator.integers(256, size=(5, 8, 8), dtype=np.uint8))
    np.save("counts.npy", generator.poisson(1, (40, 30)))
    cli("train", *flags, "--max_steps", 2, "--iters_per_eval", 1, "--eval_limit", 8).ok()
    assert cli("train", "--resume", RUN, "--max_steps", 3, "--json").json()["step"] == 3
    assert cli("evaluate", RUN, "--split", "valid", "--limit", 8, "--iw_samples", 2, "--json").json()["bpd"] > 0
    for words in (["sample"], ["reconstruct", inputs, "--layers", 1], ["encode", inputs], ["likelihood", inputs]):
        assert cli(words[0], RUN, *words[1:], "--json").json()["n"] > 1
    model = vdvae_gamma.load(RUN, device=str(DEVICE))
    assert model.model.device == DEVICE and len(model.decode(model.encode(Path(inputs)))) > 1
