"""Runs from start to end, in one process."""

import shlex
import sys
from pathlib import Path

import imageio.v3 as iio
import pytest
import torch
from helpers import RUN, TRAIN, assert_identical, records, stored_tensors

from vdvae_gamma import console
from vdvae_gamma.checkpoints import Checkpoint
from vdvae_gamma.runs import Run
from vdvae_gamma.training import loop

LATEST = RUN / "latest-model.th"
SHORT_EPOCHS = ["--n_batch", 300]  # Five steps each.


def resume(cli, *flags):
    return cli("train", "--device", "cpu", "--resume", *flags)


def printed_flags(text):
    words = shlex.split(text.splitlines()[-1].rpartition(": ")[2])
    return words[words.index("--resume") :]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_whole_run_learns_and_leaves_vdvaes_files(cli):
    flags = ["--num_epochs", 5, "--epochs_per_eval", 2, "--warmup_iters", 4, "--iters_per_print", 1, "--lr", 0.01]
    outcome = cli(*TRAIN, *SHORT_EPOCHS, *flags, "--iters_per_ckpt", 20, "--json")
    assert outcome.json() == {"step": 25, "epoch": 5, "skipped": 0, "finished": True, "run": str(RUN)}
    assert all(text in outcome.out for text in ("default heads", "global batch 300", "a tenth from epoch 4"))
    expected = {f"{name}-model{kind}.th" for name in ("latest", "best", "iter-20") for kind in ("", "-ema")}
    assert expected | {"log.txt", "samples-1.png", "samples-25.png"} <= contents(RUN).keys()
    assert iio.imread(RUN / "samples-25.png").shape == (4 * 36, 2 * 36)

    training, validation = records("train_loss"), records("eval_loss")
    assert [line["lr"] for line in training] == pytest.approx([0.0025, 0.005, 0.0075] + [0.01] * 17 + [0.001] * 5)
    assert {
        "time",
        "model",
        "epoch",
        "elbo",
        "distortion",
        "rate",
        "grad_norm",
        "skipped_updates",
        "iter_time",
    } <= training[0].keys()
    assert sum(training[-1]["kl_nats"]) == pytest.approx(64 * training[-1]["rate"], rel=1e-4)
    assert [line["step"] for line in validation] == [5, 15, 25]
    assert validation[0]["elbo"] > validation[1]["elbo"] > validation[2]["elbo"]
    assert all(len(validation[0][key]) == 2 for key in ("kl_nats", "active_units", "near_zero"))
    assert {line["key"]: line["value"] for line in records("hparam")}["width"] == 8

    assert resume(cli, "--json").json()["step"] == 25
    assert len(records("eval_loss")) == 3


@pytest.mark.parametrize(
    "flags", [["--flip", "--accumulate", 2], ["--likelihood", "bernoulli", "--latent", "gaussian"]]
)
def test_stopping_and_resuming_changes_no_bit(cli, flags):
    cli(*TRAIN, *SHORT_EPOCHS, *flags, "--max_steps", 12, "--desc", "whole").ok()
    stopped = cli(*TRAIN, *SHORT_EPOCHS, *flags, "--max_steps", 3, "--resume").ok()  # Nothing to resume yet.
    cli("train", *printed_flags(stopped.out), "--max_steps", 5).ok()
    resume(cli, "--hps", "demo", "--max_steps", 12).ok()  # The first flags still win over the preset.
    assert_identical(stored_tensors(LATEST), stored_tensors("saved_models/whole/latest-model.th"))


def test_resuming_obeys_and_logs_some_changes_and_refuses_the_rest(cli):
    cli(*TRAIN, "--max_steps", 2).ok()
    assert "lr from 0.001 to 0.5" in resume(cli, "--max_steps", 3, "--lr", 0.5, "--warmup_iters", 0).ok().out
    assert "lr from 0.001 to 0.5" in records("start")[-1]["changed"]
    resume(cli, "--max_steps", 4).ok()
    assert records("train_loss")[-1]["lr"] == 0.5

    before = contents(RUN)
    for flag, value in [("--width", 16), ("--seed", 1), ("--n_batch", 4), ("--latent", "gaussian")]:
        assert flag in resume(cli, flag, value).refusal()
    assert "--heads" in resume(cli, "--hps", "demo,paper").refusal()
    assert "only weights" in resume(cli, RUN / "latest-model-ema.th").refusal()
    assert contents(RUN) == before


def test_a_new_run_or_an_earlier_checkpoint_takes_a_sibling(cli):
    cli(*TRAIN, "--max_steps", 4, "--iters_per_ckpt", 2).ok()
    before = contents(RUN)
    again = cli(*TRAIN, "--max_steps", 1, "--json")
    assert again.json()["run"] == f"{RUN}-1" and f"--resume {RUN} " in again.out
    assert resume(cli, RUN / "iter-2-model.th", "--max_steps", 4, "--json").json()["run"] == f"{RUN}-2"
    assert contents(RUN) == before
    assert_identical(stored_tensors(LATEST), stored_tensors(f"{RUN}-2/latest-model.th"))


def test_two_jobs_cannot_share_a_folder(cli):
    with Run(RUN).locked():
        assert "another job" in cli(*TRAIN, "--resume").refusal()
        assert cli(*TRAIN, "--max_steps", 1, "--json").json()["run"] == f"{RUN}-1"


def test_a_kill_between_the_two_renames_of_a_save_loses_nothing(cli):
    cli(*TRAIN, "--max_steps", 3).ok()
    LATEST.replace(RUN / "healthy-model.th")
    assert "at step 3" in resume(cli, "--max_steps", 4).ok().out


def test_a_kill_during_the_first_save_leaves_a_run_that_starts_again(cli):
    cli(*TRAIN, "--max_steps", 0).ok()
    (RUN / "latest-model-ema.th").unlink()
    (RUN / "latest-model.th").rename(RUN / ".partial-latest-model.th")
    assert cli(*TRAIN, "--max_steps", 1, "--resume", "--json").json()["run"] == str(RUN)


def test_the_best_checkpoint_outlives_worse_weights(cli):
    cli(*TRAIN, "--max_steps", 2, "--iters_per_eval", 2).ok()
    resume(cli, "--max_steps", 4, "--lr", 2, "--warmup_iters", 0, "--skip_threshold", -1).ok()
    assert len(records("eval_loss")) == 2
    assert Checkpoint.load(RUN / "best-model-ema.th").progress.step == 2


def test_max_minutes_stops_without_validating_or_moving_the_schedule(cli):
    assert cli(*TRAIN, "--max_minutes", 1e-9, "--iters_per_eval", 1, "--json").json()["step"] == 1
    assert not records("eval_loss") and records("train_loss")[0]["lr"] == pytest.approx(1e-3 / 50)
    resume(cli, "--max_steps", 1).ok()
    assert [line["step"] for line in records("eval_loss")] == [1]


def test_the_clock_forces_logs_saves_and_progress_lines(cli, monkeypatch):
    for module, name in [(loop, "LOGS"), (loop, "SAVES"), (console, "LINES")]:
        monkeypatch.setattr(module, f"SECONDS_BETWEEN_{name}", 0)
    lines = cli(*TRAIN, "--max_steps", 70).ok().out.splitlines()
    assert [line["step"] for line in records("train_loss")] == list(range(1, 71))
    assert Checkpoint.load(RUN / "healthy-model.th").progress.step == 69
    assert sum("bpd" in line and "images/s" in line and "left" in line for line in lines) == 70
    assert sum("checkpoints take" in line for line in lines) == 1


def test_a_terminal_gets_a_bar(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert any("%|" in line and "images/s" in line for line in cli(*TRAIN, "--max_steps", 9).ok().out.split("\r"))


@pytest.mark.parametrize("healthy_steps", [0, 6])
def test_a_threshold_that_skips_every_step_stops_with_a_command_that_works(cli, healthy_steps):
    cli(*TRAIN, "--max_steps", healthy_steps).ok()
    healthy = stored_tensors(LATEST)
    line = resume(cli, "--skip_threshold", 1e-9, "--iters_per_save", 30, "--max_steps", 5000).refusal()
    assert "--skip_threshold" in line and f"(step {healthy_steps})" in line and "--lr 0.0001 " in line
    assert healthy_steps + 200 <= records("train_loss")[-1]["step"] <= healthy_steps + 250
    assert_identical(stored_tensors(LATEST), healthy)
    result = cli("train", *printed_flags(line), "--max_steps", 10, "--json").json()
    assert (result["step"], result["skipped"], result["run"]) == (10, 0, str(RUN))


def test_a_checkpoint_saved_just_after_the_ruinous_update_is_not_called_healthy(cli):
    cli(*TRAIN, "--max_steps", 3).ok()
    healthy = stored_tensors(LATEST)
    line = resume(cli, "--lr", 1e6, "--iters_per_save", 4).refusal()
    assert "(step 3)" in line and "--lr 100000" in line
    assert_identical(stored_tensors(LATEST), healthy)
    assert_identical(torch.load(RUN / "latest-model-ema.th")["ema"], healthy["ema"])


def test_a_run_remembers_where_its_data_is_and_a_shared_file_does_not(cli):
    Path("private").mkdir()
    cli(*TRAIN, "--max_steps", 1, "--data_root", "private").ok()
    resume(cli, "--max_steps", 2).ok()
    assert [line["value"] for line in records("hparam") if line["key"] == "data_root"][-1] == str(
        Path("private").resolve()
    )
    assert b"private" not in (RUN / "latest-model-ema.th").read_bytes()
