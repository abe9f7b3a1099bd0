"""The five flat files, edited as a user would."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, RUN, assert_identical, execute, stored_tensors

PRESET = """
HPARAMS_REGISTRY["mine"] = {**HPARAMS_REGISTRY["demo"], "dataset": "stripes", "width": 8, "n_batch": 4, "device": "cpu"}
HPARAMS_REGISTRY["mine"]["skip_threshold"] = -1  # Normalising the zero map at the top gives huge gradients.
"""
DATASET = """
import numpy as np

stripes = Images.of(np.arange(20 * 8 * 8 * 3).reshape(20, 8, 8, 3).astype(np.uint8))
DATASETS["stripes"] = lambda root: Splits(stripes, stripes.first(3), stripes.first(5))
"""
LAYER = """
    def __init__(self, H, resolution):
        super().__init__(H, resolution)
        self.extra = nn.Sequential(nn.BatchNorm2d(H.width), nn.Dropout(0.3))

    def forward(self, x, source):
        return super().forward(x + self.extra(x), source)


class Encoder"""


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.fixture
def checkout():
    for path in ROOT.glob("*.py"):
        shutil.copy(path, ".")
    edit("hps.py", "# Your presets go here.", PRESET)
    edit("data.py", "# Your data sets go here.", DATASET)
    edit("vae.py", "\n\nclass Encoder", LAYER)
    edit("vae.py", "from vdvae_gamma.models", "from torch import nn\n\nfrom vdvae_gamma.models")


def script(*words):
    return execute(sys.executable, *words)


def test_a_users_preset_data_and_layer_train_resume_and_evaluate(checkout, cli):
    script("train.py", "--hps", "mine", "--max_steps", 7, "--desc", "whole").ok()
    script("train.py", "--hps", "mine", "--max_steps", 3).ok()
    script("train.py", "--hps", "mine", "--max_steps", 7, "--resume").ok()
    stored = stored_tensors(RUN / "latest-model.th")
    assert_identical(stored, stored_tensors("saved_models/whole/latest-model.th"))
    assert not torch.equal(stored["model"]["decoder.dec_blocks.1.extra.0.weight"], torch.ones(8))
    assert script("train.py", "--hps", "mine", "--test_eval", "--json").json()["n"] == 5
    assert "DecBlock.forward" in cli("evaluate", RUN).refusal()  # The installed command lacks that layer.


def test_the_other_scripts_describe_the_users_additions(checkout):
    assert script("hps.py", "mine", "--json").json()["dataset"] == "stripes"
    assert "20 train, 3 valid, 5 test" in script("data.py", "mine").ok().out
    assert script("vae.py", "mine").ok().out.startswith("3 layers, 168 latent units")
    assert (
        script("-c", "import vae_helpers; print(vae_helpers.Weibull.__module__)").ok().out
        == "vdvae_gamma.distributions\n"
    )
