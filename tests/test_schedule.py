"""The length of a run, and the rate along it."""

import itertools

import pytest
from helpers import RUN, TINY_FLAGS, TRAIN, execute, prepared_job, python, records, take_steps, tiny_settings

from vdvae_gamma.checkpoints import Checkpoint, Progress
from vdvae_gamma.data import set_up_data
from vdvae_gamma.data.batches import BatchStream
from vdvae_gamma.hps import Kind, Request
from vdvae_gamma.training import loop
from vdvae_gamma.training.schedule import Schedule


@pytest.mark.parametrize("length", [{"num_steps": 100}, {"num_minutes": 1}, {"num_epochs": 10}])
@pytest.mark.parametrize(("decay", "rates"), [("linear", [1, 1, 0.5, 1 / 7]), ("drop", [1, 1, 1, 0.1])])
def test_the_rate_follows_whichever_length_ends_the_run(length, decay, rates):
    H = tiny_settings(lr=1.0, warmup_iters=0, lr_decay=decay, **length)
    schedule = Schedule(H, BatchStream(set_up_data(H).train.first(100), H, 0, 1))
    points = [Progress(n, n // 10, n % 10 * 10, seconds=0.6 * n) for n in (0, 30, 65, 90, 100)]
    assert [schedule.lr(at) for at in points[:-1]] == pytest.approx(rates)
    assert [schedule.finished(at) for at in points] == [False] * 4 + [True]


def test_kl_warm_up_weighs_the_gradient_and_not_the_logged_bound():
    job = prepared_job(kl_warmup=0.5, num_steps=100)
    assert [job.schedule.kl_weight(Progress(step)) for step in (0, 25, 50, 99)] == pytest.approx([0.1, 0.55, 1, 1])
    take_steps(job, 2)
    outcomes, gradients = [], []
    for weight in (0.1, 0.55, 1):
        outcomes.append(job.step(job.schedule.stream.batch(0, 0), 0, 0.0, weight)[2:])
        gradients.append(job.state.gradients.clone())
    assert outcomes[0].equal(outcomes[2]) and not gradients[0].allclose(gradients[2])
    assert gradients[1].allclose((gradients[0] + gradients[2]) / 2, atol=1e-6)


def test_a_timed_run_fits_max_minutes_and_keeps_its_clock_on_resume(cli, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(ticks) / 4}))
    timed = [*TRAIN, "--num_minutes", 60, "--lr_decay", "linear", "--warmup_iters", 0, "--iters_per_print", 1]
    assert not cli(*timed, "--max_minutes", 0.5, "--max_steps", 10, "--json").json()["finished"]
    stopped = Checkpoint.load(RUN / "latest-model.th")
    assert stopped.settings.num_minutes == 0.5 and 0 < stopped.progress.seconds < 30
    assert cli("train", "--resume", "--device", "cpu", "--json").json()["finished"]
    assert Checkpoint.load(RUN / "latest-model.th").progress.seconds == pytest.approx(30, abs=2)
    rates = [record["lr"] for record in records("train_loss")]
    assert rates == sorted(rates, reverse=True) and 0 < rates[-1] < rates[0] / 10
    assert len(records("eval_loss")) == 1


def test_ranks_share_one_clock_and_so_one_rate():
    timed = ["--num_minutes", 0.03, "--lr_decay", "linear", "--optimizer", "muon", "--json"]
    assert execute(*python(2), "-m", "vdvae_gamma", "train", *TINY_FLAGS, *timed).json()["finished"]
    assert all(record["ranks_agree"] for record in records("train_loss"))


@pytest.mark.parametrize("preset", ["mnist_fast", "cifar10_fast"])
def test_a_fast_preset_is_larger_on_a_gpu_and_keeps_its_size_on_resume(preset):
    request = Request.of(preset, {"max_minutes": 9.0})
    started = {device: request.starting_on(device) for device in ("cpu", "cuda")}
    assert started["cuda"].resolve().width > started["cpu"].resolve().width
    for first in started.values():
        resumed = Request.of(preset, {}).on_top_of(first.resolve(), first.flags, {Kind.MODEL, Kind.RECIPE}, "run")
        assert resumed.resolve() == first.resolve() and resumed.get("num_minutes") == 9
    assert Request.of(preset, {"width": 40}).starting_on("cuda").get("width") == 40
    assert Request.of(f"{preset},demo", {}).starting_on("cuda").get("width") == 32
