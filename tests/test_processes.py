"""Real processes: launchers, signals and kills."""

import os
import signal
import sys
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    RUN,
    TINY_FLAGS,
    TRAIN,
    assert_identical,
    execute,
    python,
    records,
    started,
    stored_tensors,
    wait_for,
)

from vdvae_gamma.checkpoints import Checkpoint

LATEST = RUN / "latest-model.th"
SCRIPT = [ROOT / "train.py", *TINY_FLAGS]


def with_fault(ranks, fault, step, *flags):
    return execute(*python(ranks), ROOT / "tests/faulty_train.py", fault, step, *TINY_FLAGS, *flags)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_killed_run_resumes_bit_for_bit(ranks):
    """The save at step 8 falls within the warm-up and within the second epoch of five steps."""
    flags = ["--n_batch", 300 // ranks, "--iters_per_save", 4, "--max_steps", 17]
    execute(*python(ranks), *SCRIPT, *flags, "--desc", "whole").ok()
    assert with_fault(ranks, "SIGKILL", 10, *flags).code != 0
    progress = Checkpoint.load(LATEST).progress
    assert (progress.step, progress.epoch, progress.position) == (8, 1, 900)
    execute(*python(ranks), *SCRIPT, *flags, "--resume").ok()
    assert_identical(stored_tensors(LATEST), stored_tensors("saved_models/whole/latest-model.th"))


@pytest.mark.parametrize(("ranks", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
def test_a_signal_saves_the_step_that_was_reached(ranks, number):
    with started(*python(ranks), *SCRIPT) as process:
        wait_for(RUN / "samples-8.png", process)
        process.send_signal(number)
        out, err = process.communicate(timeout=100)
    step = Checkpoint.load(LATEST).progress.step
    assert (process.returncode, err) == (0, "")
    assert step == records("train_loss")[-1]["step"] >= 8
    assert f"saved at step {step}" in out


def test_a_nan_on_one_rank_changes_nothing_on_any():
    with_fault(2, "nan", 3, "--max_steps", 5, "--iters_per_ckpt", 1, "--iters_per_print", 1).ok()
    before, after, later = (stored_tensors(RUN / f"iter-{step}-model.th") for step in (3, 4, 5))
    assert_identical(after, before)
    assert later["adam"]["step"] == 4
    log = records("train_loss")
    assert [line["skipped_updates"] for line in log] == [line["non_finite_steps"] for line in log] == [0, 0, 0, 1, 0]
    assert all(line["ranks_agree"] and 0 < line["exchange_share"] < 1 for line in log)


@pytest.mark.parametrize(("fault", "message"), [("raise", "rank 1: the disk caught fire"), ("drift", "weights differ")])
def test_one_failing_rank_ends_the_job_with_its_message(fault, message):
    assert message in with_fault(2, fault, 3).refusal()
    assert Checkpoint.load(LATEST).progress.step == 0


@pytest.mark.parametrize("flags", [["--lr", "-1"], ["--dataset", "cats"], ["--resume", "nowhere"]])
def test_a_refusal_is_one_line_whether_all_ranks_or_only_the_first_find_it(flags):
    outcome = execute(*python(2), *SCRIPT, *flags)
    assert flags[1] in outcome.refusal() and not outcome.out


def test_ranks_average_their_gradients_and_evaluate_as_one(cli):
    """With the latents cut off from the output, noise plays no part in the first step."""
    cli(*TRAIN, "--max_steps", 1, "--desc", "start").ok()
    start = Checkpoint.load(Path("saved_models/start/latest-model.th"))
    for name, tensor in start.model.items():
        if "z_proj" in name:
            tensor.zero_()
    start.save(Path("start.th"))
    flags = ["--restore_path", "start.th", "--max_steps", 1, "--iters_per_eval", 1, "--eval_limit", 37]
    cli(*TRAIN, *flags, "--n_batch", 12, "--desc", "alone").ok()
    out = execute(*python(3), *SCRIPT, *flags, "--n_batch", 4).ok().out
    assert out.count("3 ranks over GLOO") == 1

    alone, together = (stored_tensors(f"saved_models/{run}/latest-model.th")["adam"] for run in ("alone", "test"))
    for name in ("encoder.in_conv.weight", "decoder.out_net.out_conv.weight"):
        expected = alone["exp_avg"][name]
        assert (together["exp_avg"][name] - expected).norm() < 1e-4 * expected.norm()
    validation = cli(
        "evaluate", RUN, "--split", "valid", "--limit", 37, "--n_batch", 5, "--device", "cpu", "--json"
    ).json()
    assert records("eval_loss")[0]["elbo"] == pytest.approx(validation["elbo"], rel=1e-6)


def test_torchrun_evaluates_like_one_process(cli):
    cli(*TRAIN, "--max_steps", 2).ok()
    flags = ["evaluate", RUN, "--limit", 13, "--iw_samples", 3, "--device", "cpu", "--json"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", 2, "--rdzv_backend", "c10d"]
    loopback = ["--rdzv_endpoint", "127.0.0.1:0", "--local_addr", "127.0.0.1"]
    together = execute(*torchrun, *loopback, "-m", "vdvae_gamma", *flags).json()
    alone = cli(*flags).json()
    assert [together[key] for key in ("n", "elbo", "bpd")] == pytest.approx([13, alone["elbo"], alone["bpd"]], rel=1e-6)


@pytest.mark.parametrize(
    ("cause", "variables"),
    [
        ("another MPI", ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")),
        ("another MPI", ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")),
        ("mpi extra", ("PMI_RANK", "PMI_SIZE")),
    ],
)
def test_ranks_that_cannot_find_each_other_refuse(cause, variables):
    environment = os.environ | dict(zip(variables, "04", strict=True))
    if cause == "mpi extra":
        Path("mpi4py.py").write_text("raise ImportError('not installed')")
        environment["PYTHONPATH"] = str(Path.cwd())
    assert cause in execute(sys.executable, *SCRIPT, env=environment).refusal()
    assert not RUN.exists()
