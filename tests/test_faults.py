"""Kills at random moments, a disk that fills, and ranks on two hosts. `KILLS=100 pytest -s` runs the long form."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import ROOT, RUN, TINY_FLAGS, TRAIN, assert_identical, execute, python, records, started, stored_tensors

from vdvae_gamma.checkpoints import Checkpoint
from vdvae_gamma.cli import main
from vdvae_gamma.launcher import choose_network

LATEST = RUN / "latest-model.th"
SHORT = [*TRAIN, "--max_steps", "9", "--iters_per_save", "2", "--iters_per_eval", "4", "--eval_limit", "8", "--resume"]


def test_after_a_kill_at_any_moment_a_resume_ends_at_the_unbroken_result(cli, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])  # The children inherit it.
    context, chance = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["vdvae_gamma.training.launch", "sklearn.datasets", "torch._dynamo"])

    def start():
        shutil.rmtree(RUN, ignore_errors=True)
        (process := context.Process(target=main, args=[SHORT])).start()
        while process.is_alive() and not RUN.exists():
            time.sleep(0.001)
        return process, time.monotonic()

    process, began = start()
    process.join()
    length, kills, in_a_save = time.monotonic() - began, 0, 0
    unbroken = [stored_tensors(RUN / f"{name}-model.th") for name in ("latest", "best")]
    while kills < int(os.environ.get("KILLS", 4)):
        process, _ = start()
        time.sleep(chance.uniform(0, length))
        while kills % 2 and process.is_alive() and not any(RUN.glob(".partial-*.th")):
            pass
        process.kill()
        process.join()
        kills += process.exitcode == -signal.SIGKILL
        in_a_save += any(RUN.glob(".partial-*.th"))
        cli(*SHORT).ok()
        assert_identical([stored_tensors(RUN / f"{name}-model.th") for name in ("latest", "best")], unbroken)
    print(f"\n{kills} kills, {in_a_save} of them during a save", file=sys.__stdout__)


@pytest.mark.parametrize("full_at", ["log", "checkpoint"])
def test_a_write_that_fails_part_way_loses_nothing(cli, full_at):
    cli(*TRAIN, "--max_steps", 2).ok()
    before, room = stored_tensors(LATEST), (RUN / "log.jsonl").stat().st_size + (50 if full_at == "log" else 15_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        outcome = cli("train", "--resume", RUN, "--max_steps", 4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {RUN / ('log.jsonl' if full_at == 'log' else LATEST.name)}" in outcome.refusal()
    assert_identical(stored_tensors(LATEST), before)
    cli("train", "--resume", RUN, "--max_steps", 4).ok()
    assert records("train_loss")[-1]["step"] == 4


def test_another_number_of_ranks_keeps_the_position_and_says_what_changed(cli):
    execute(*python(2), ROOT / "train.py", *TINY_FLAGS, "--max_steps", 3).ok()
    out = cli("train", "--resume", RUN, "--max_steps", 4).ok().out
    assert "ranks from 2 to 1, the global batch from 16 to 8" in out and "48 images into epoch 0" in out
    assert Checkpoint.load(LATEST).progress.position == 56


def test_hosts_meet_on_a_subnet_where_each_has_its_own_address(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    both = [("docker0", "172.17.0.1/16"), ("lo", "127.0.0.1/8")]
    first, second = ("node", [*both, ("eth0", "10.0.0.1/24")]), ("node", [*both, ("ens5", "10.0.0.2/24")])
    for everyone, address, interface in [([first, first], "127.0.0.1", "lo"), ([first, second], "10.0.0.1", "ens5")]:
        assert choose_network(everyone, rank=1) == address and os.environ.pop("GLOO_SOCKET_IFNAME") == interface
    assert choose_network([first, ("far", both)], rank=1) is None and not os.environ


@pytest.fixture
def hosts():
    """Two network namespaces, joined by a cable and to nothing else."""
    names = [f"vg{os.getpid()}{letter}" for letter in "ab"]
    if not shutil.which("ip") or execute("ip", "netns", "add", names[0]).code:
        pytest.skip("needs the right to make network namespaces")
    with ExitStack() as cleanup:
        for name in names:
            cleanup.callback(execute, "ip", "netns", "delete", name)
        execute("ip", "netns", "add", names[1]).ok()
        execute(*"ip link add near netns {} type veth peer far netns {}".format(*names).split()).ok()
        for number, (name, card) in enumerate(zip(names, ("near", "far"), strict=True), start=1):
            for words in (f"address add 10.77.0.{number}/24 dev {card}", f"link set {card} up", "link set lo up"):
                execute("ip", "-n", name, *words.split()).ok()
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.mark.parametrize("launcher", ["torchrun", "mpiexec"])
def test_two_hosts_train_together(hosts, launcher):
    script = ROOT / "train.py", *TINY_FLAGS, "--max_steps", 3
    if launcher == "torchrun":
        torchrun = sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--master_addr", "10.77.0.1"
        with started(*hosts[1], *torchrun, "--node_rank", 1, *script) as second:
            out = execute(*hosts[0], *torchrun, "--node_rank", 0, *script).ok().out
            assert second.wait(60) == 0
    else:
        first, second = ([*host, sys.executable, *script] for host in hosts)
        out = execute(Path(sys.executable).parent / "mpiexec", *first, ":", *second).ok().out
    assert "2 ranks over GLOO" in out and records("train_loss")[-1]["ranks_agree"]
