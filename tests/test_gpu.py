"""The tuned path. These run only where there is a GPU."""

import pytest
import torch
import torch.distributed as dist
from helpers import ROOT, RUN, assert_identical, execute, prepared_job, python, records, snapshot, take_steps

from vdvae_gamma.ranks import Ranks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = torch.device("cuda", 0)
DEMO = ["--hps", "demo", "--compile", "on"]


def gpu_job(group=None, **changes):
    lines = []
    job = prepared_job(Ranks(device=GPU, gradient_group=group), lines.append, device="cuda", **changes)
    assert not lines
    return job


def assert_trains_alike(first, second):
    torch.testing.assert_close(take_steps(first, 10), take_steps(second, 10), rtol=2e-2, atol=1e-3)
    assert first.state.updates == second.state.updates == 10
    torch.testing.assert_close(first.state.ema, second.state.ema, rtol=0, atol=5e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "fp32"},
        {"compile": "on"},
        {"compile": "on", "posterior": "gamma"},
        {"compile": "on", "recompute": True, "accumulate": 2},
    ],
)
def test_the_captured_step_matches_the_eager_one(changes):
    captured = gpu_job(**changes)
    assert captured.step.captured and len(captured.step._program) == 1
    assert_trains_alike(captured, gpu_job(**changes | {"compile": "off", "cuda_graph": False}))


def test_a_replay_never_waits_for_the_device_and_skips_a_nan():
    job = gpu_job(compile="on")
    torch.cuda.set_sync_debug_mode("error")
    try:
        take_steps(job, 3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    before = snapshot(job.state)
    job.step.noise.fill_(torch.nan)
    job.step._program[0]()
    assert_identical(snapshot(job.state), before)


def test_the_several_rank_step_on_a_one_rank_nccl_group():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        exchanging = gpu_job(dist.group.WORLD, compile="on")
        assert len(exchanging.step._program) == 5  # Three graphs, with an exchange after each of the first two.
        assert_trains_alike(exchanging, gpu_job(compile="on"))
        torch.cuda.synchronize()
        assert exchanging.step.exchange.take_seconds_waited() > 0
    finally:
        dist.destroy_process_group()


def test_train_evaluate_and_train_again_with_bf16_close_to_fp32(cli):
    out = cli("train", *DEMO, "--max_steps", 600, "--iters_per_eval", 200).ok().out
    assert "compiled blocks, captured in a CUDA graph" in out and "going on without" not in out
    bpd = [line["bpd"] for line in records("eval_loss")]
    assert bpd[0] > bpd[1] > bpd[2]
    bf16, fp32 = (cli("evaluate", RUN, "--precision", name, "--json").json()["bpd"] for name in ("bf16", "fp32"))
    assert bf16 == pytest.approx(fp32, abs=0.002)
    assert cli("train", "--resume", "--max_steps", 650, "--json").json()["skipped"] == 0
    assert "going on without" not in cli("sample", RUN).ok().out


def test_four_ranks_on_one_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{torch.cuda.get_device_properties(GPU).uuid}")
    out = execute(*python(4), ROOT / "train.py", *DEMO, "--max_steps", 40, "--iters_per_eval", 20).ok().out
    assert "4 ranks over GLOO" in out and "captured in a CUDA graph" in out
    log = records("train_loss")
    assert all(line["ranks_agree"] for line in log) and log[-1]["elbo"] < log[0]["elbo"]


@pytest.mark.parametrize("baseline", ["beta_vae", "factor_vae", "beta_tcvae", "dip_vae_ii"])
def test_the_single_layer_step_is_compiled_and_captured(cli, baseline):
    out = cli("train", "--hps", f"sprites,{baseline}", "--num_steps", 300).ok().out
    first, *_, last = records("train_loss")
    assert "compiled blocks, captured" in out and last["distortion"] < first["distortion"] / 2


def test_a_text_model_trains_and_is_used(cli):
    cli("train", "--hps", "text", "--warm_sweeps", 20, "--num_steps", 50).ok()
    on_each = [cli("evaluate", RUN, "--device", device, "--json").json()["perplexity"] for device in ("cuda", "cpu")]
    assert on_each[0] == pytest.approx(on_each[1], rel=0.02)
    assert cli("reconstruct", RUN, "demo", "--layers", 2, "--json").json()["n"] > 100
