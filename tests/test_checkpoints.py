"""The stored format, VDVAE's files, and files that are not what they claim."""

import errno
import io
import json
import os
from pathlib import Path

import pytest
import torch
from helpers import RUN, TINY, TRAIN, assert_identical, stored_tensors

from vdvae_gamma.checkpoints import Checkpoint
from vdvae_gamma.hps import flag_words

LATEST = RUN / "latest-model.th"


@pytest.fixture
def openai_files(cli):
    """A Gaussian run of ours at step 7, rewritten in the form of VDVAE's four files."""
    cli(*TRAIN, "--latent", "gaussian", "--max_steps", 7).ok()
    ours = stored_tensors(LATEST)
    torch.save({f"module.{name}": tensor for name, tensor in ours["model"].items()}, "model.th")
    torch.save(ours["ema"], "model-ema.th", _use_new_zipfile_serialization=False)
    moments = [{key: ours["adam"][key][name] for key in ("exp_avg", "exp_avg_sq")} for name in ours["model"]]
    group = {"step": 7, "lr": 1.0, "params": list(range(len(moments)))}
    torch.save({"state": dict(enumerate(moments)), "param_groups": [group]}, "opt.th")
    log = [{"message": "hello"}, *({"type": "train_loss", "epoch": 0, "step": step} for step in (1, 7))]
    Path("log.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, log)), encoding="utf-8")


def restore_flags(model, ema, optimizer, log):
    return [
        "--restore_path",
        model,
        "--restore_ema_path",
        ema,
        "--restore_optimizer_path",
        optimizer,
        "--restore_log_path",
        log,
    ]


def test_files_carry_a_version_and_settings_and_load_with_weights_only(cli):
    cli(*TRAIN, "--max_steps", 1).ok()
    whole, shared = (torch.load(path, weights_only=True) for path in (LATEST, RUN / "latest-model-ema.th"))
    assert (shared["format"], shared["version"], shared["settings"]["latent"]) == ("vdvae-gamma", 1, "gamma")
    assert whole.keys() - shared.keys() == {"model", "adam"}
    assert_identical(whole["ema"], shared["ema"])


@pytest.mark.parametrize(
    "files",
    [
        ["model.th", "model-ema.th", "opt.th", "log.jsonl"],
        [LATEST, RUN / "latest-model-ema.th", LATEST, RUN / "log.jsonl"],
        [RUN / f"latest-{name}" for name in ("model.th", "model-ema.th", "opt.th", "log.jsonl")],
    ],
)
def test_the_four_restore_flags_continue_exactly(cli, openai_files, files):
    cli(*TRAIN, "--latent", "gaussian", *restore_flags(*files), "--max_steps", 10, "--desc", "restored").ok()
    cli(*TRAIN, "--resume", "--max_steps", 10).ok()
    assert_identical(stored_tensors("saved_models/restored/latest-model.th"), stored_tensors(LATEST))


def test_weights_alone_start_a_new_run_that_can_be_scored(cli, openai_files):
    cli(*TRAIN, "--latent", "gaussian", "--restore_ema_path", "model-ema.th", "--max_steps", 0, "--desc", "new").ok()
    assert_identical(stored_tensors("saved_models/new/latest-model.th")["model"], stored_tensors(LATEST)["ema"])
    assert cli("evaluate", "saved_models/new", "--json").json()["step"] == 0


def test_openais_weights_score_the_same_and_need_gaussian_settings(cli, openai_files):
    network = ["--hps", "demo", *flag_words({name: TINY[name] for name in ("enc_blocks", "dec_blocks", "width")})]
    theirs = cli(*TRAIN, "--latent", "gaussian", "--restore_ema_path", "model-ema.th", "--test_eval", "--json").json()
    assert theirs["elbo"] == cli("evaluate", RUN, "--device", "cpu", "--json").json()["elbo"]
    for command in ([*TRAIN, "--restore_path", "model.th"], ["evaluate", "model-ema.th", *network]):
        line = cli(*command).refusal()
        assert "--latent gaussian" in line and "--hps vdvae_cifar10" in line
    assert "does not fit" in cli("evaluate", "model.th", *network, "--latent", "gaussian", "--zdim", 3).refusal()
    assert "--restore_" in cli(*TRAIN, "--resume", "model.th").refusal()
    assert "neither" in cli("evaluate", "opt.th").refusal()


def test_gamma_weights_are_refused_under_gaussian_settings(cli):
    cli(*TRAIN, "--max_steps", 1).ok()
    assert "--latent gamma" in cli("evaluate", RUN, "--latent", "gaussian").refusal()
    assert "--latent gamma" in cli(*TRAIN, "--restore_path", LATEST, "--latent", "gaussian").refusal()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def saved(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def with_a_flipped_bit(good):
    weights = torch.load(io.BytesIO(good))["ema"]["encoder.in_conv.weight"].numpy().tobytes()
    return good.replace(weights, bytes([weights[0] ^ 1]) + weights[1:])


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda good: good[: len(good) // 2], "cut short"),
        (lambda good: b"", "not a checkpoint"),
        (lambda good: b"<html>Not found</html>", "not a checkpoint"),
        (lambda good: saved([1, 2]), "not a checkpoint"),
        (lambda good: saved({"conv.weight": torch.ones(1)}), "neither"),
        (lambda good: saved({"model": Trap()}), "unsafe"),
        (lambda good: saved({"format": "vdvae-gamma", "version": 99}), "upgrade"),
        (with_a_flipped_bit, "damaged"),
    ],
)
def test_a_broken_checkpoint_gets_one_line_and_is_left_alone(cli, spoil, named):
    cli(*TRAIN, "--max_steps", 1).ok()
    broken = spoil(LATEST.read_bytes())
    LATEST.write_bytes(broken)
    for command in ([*TRAIN, "--resume"], ["evaluate", LATEST]):
        line = cli(*command).refusal()
        assert named in line and str(LATEST) in line
    assert LATEST.read_bytes() == broken and not Path("sprung").exists()


def test_a_full_disk_keeps_the_last_checkpoint(cli, monkeypatch):
    cli(*TRAIN, "--max_steps", 1).ok()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli(*TRAIN, "--resume", "--max_steps", 2).refusal()
    assert Checkpoint.load(LATEST).progress.step == 1 and not list(RUN.glob(".partial*"))
