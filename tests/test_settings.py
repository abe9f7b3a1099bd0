import dataclasses
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TRAIN, execute

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request, settings
from vdvae_gamma.hps.layers import parse_decoder, parse_encoder


def test_later_presets_win_and_flags_win_over_all(cli):
    found = cli(
        "hps", "--hparam_sets", "mnist, cifar10,paper", "--lr", "0.5", "--flip", "--compile", "0", "--json"
    ).json()
    assert [found[name] for name in ("width", "heads", "lr", "flip", "compile")] == [384, "paper", 0.5, True, "off"]
    assert (found["image_channels"], found["likelihood"]) == (3, "logistic_mixture")


def test_the_data_set_decides_the_likelihood_unless_told():
    assert settings("cifar10", dataset="mnist").image_shape == (28, 28, 1)
    assert settings("mnist").likelihood == "bernoulli"
    assert settings("mnist", likelihood="poisson").likelihood == "poisson"


def test_settings_are_frozen_and_a_typo_in_a_preset_is_named():
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings("demo").lr = 1
    with pytest.raises(UserError, match="widht"):
        Request.of("mine", {}, {"mine": {"widht": 3}})
    with pytest.raises(UserError, match="--width must be of type int"):
        settings("demo", width=3.5)


def test_layer_strings():
    assert parse_encoder("8x2, 8D4,2") == [(8, None), (8, None), (8, 4), (2, None)]
    assert parse_decoder("1,4m1,4x2") == [(1, None), (4, 1), (4, None), (4, None)]


def test_the_rate_drops_after_four_fifths_of_the_epochs():
    assert settings("cifar10").drop_epoch == 560
    assert settings("cifar10", num_epochs=10).drop_epoch == 8
    assert settings("vdvae_cifar10").drop_epoch == float("inf")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--hps cifar", "cifar10"),
        ("--widht 3", "--widht"),
        ("--lr -1", "--lr"),
        ("--lr nan", "--lr"),
        ("--n_batch 0", "--n_batch"),
        ("--n_batch 5000", "global batch"),
        ("--ema_rate 1", "--ema_rate"),
        ("--skip_threshold 0", "--skip_threshold"),
        ("--latent beta", "--latent"),
        ("--enc_blocks 8x1,4x1", "--enc_blocks"),
        ("--enc_blocks 8d3", "--enc_blocks"),
        ("--dec_blocks 2,8m4", "8m4"),
        ("--dec_blocks 4,8m4", "resolution 4"),
        ("--dec_blocks 2x99999999999,8", "more than"),
        ("--dec_blocks 2", "must end at 8"),
        ("--custom_width_str 2=4", "--custom_width_str"),
        ("--custom_width_str 2:4", "narrower"),
        ("--width 1", "--bottleneck_multiple"),
        ("--image_channels 3", "shape"),
        ("--dataset cats", "cats"),
        ("--iw_samples 5", "--test_eval"),
        ("--optimizer apex", "NVIDIA"),
        ("--test_eval", "needs a checkpoint"),
        ("--resume nowhere", "nowhere"),
        ("--restore_path nothing.th", "nothing.th"),
        ("--restore_optimizer_path opt.th", "--restore_path"),
    ],
)
def test_bad_settings_get_one_line_before_anything_is_written(cli, monkeypatch, flags, named):
    monkeypatch.setitem(sys.modules, "apex", None)
    assert named in cli(*TRAIN, *flags.split()).refusal()
    assert not any(Path().iterdir())


def test_help_loads_neither_torch_nor_numpy():
    outcome = execute(sys.executable, "-X", "importtime", ROOT / "train.py", "--help").ok()
    assert "--restore_ema_path" in outcome.out
    assert not {"torch", "numpy"} & {line.rpartition("|")[2].strip() for line in outcome.err.splitlines()}
