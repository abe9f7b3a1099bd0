"""One step: its arithmetic, its decisions, and that a GPU could replay it."""

import copy
import sys
import types
from contextlib import contextmanager

import pytest
import torch
from helpers import TINY, assert_identical, prepared_job, snapshot, take_steps
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vdvae_gamma.hps import Request
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.training import capture, step
from vdvae_gamma.training.job import Job
from vdvae_gamma.training.origin import Origin

aten = torch.ops.aten


class NoHostRoundTrip(TorchDispatchMode):
    """Fails on whatever would make a GPU's host wait, or would copy from the host."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation
        assert operation not in (aten._local_scalar_dense.default, aten.lift_fresh.default), operation
        return operation(*args, **kwargs or {})


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: a replay repeats the same operations on the same memory, with no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten" and not operation.is_view:
            self.operations.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.operations:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if old is not new:
                    old.data.copy_(new)


@pytest.fixture
def taped(monkeypatch):
    @contextmanager
    def record():
        with Tape() as tape:
            yield tape.replay

    @contextmanager
    def recording(work):
        yield record

    monkeypatch.setattr(capture, "possible_on", lambda device: True)
    monkeypatch.setattr(capture, "_recording", recording)


@pytest.fixture
def apex(monkeypatch):
    """FusedAdam's interface: it counts steps in the group, and knows nothing of `found_inf` or `grad_scale`."""

    class FusedAdam(torch.optim.Optimizer):
        def __init__(self, params, *, eps, weight_decay, adam_w_mode, lr=1e-3, betas=(0.9, 0.999)):
            assert adam_w_mode
            super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

        def step(self):
            (group,) = self.param_groups
            (weights,), (beta1, beta2) = group["params"], group["betas"]
            group["step"] = group.get("step", 0) + 1
            first = self.state[weights]["exp_avg"].lerp_(weights.grad, 1 - beta1) / (1 - beta1 ** group["step"])
            second = self.state[weights]["exp_avg_sq"].lerp_(weights.grad**2, 1 - beta2) / (1 - beta2 ** group["step"])
            weights -= group["lr"] * (first / (second.sqrt() + group["eps"]) + group["weight_decay"] * weights)

    monkeypatch.setitem(sys.modules, "apex", types.ModuleType("apex"))
    monkeypatch.setitem(sys.modules, "apex.optimizers", types.SimpleNamespace(FusedAdam=FusedAdam))


@pytest.mark.parametrize("optimizer", ["adamw", "apex"])
def test_steps_match_plain_pytorch_with_clipping_and_a_warmed_up_average(apex, optimizer):
    job = prepared_job(grad_clip=0.05, ema_rate=0.2, optimizer=optimizer)
    H, model, average = job.H, copy.deepcopy(job.model), copy.deepcopy(job.model)
    plain = torch.optim.AdamW(model.parameters(), H.lr, (H.adam_beta1, H.adam_beta2), weight_decay=H.wd)
    for number, decay in enumerate([1 / 10, 2 / 11, 0.2, 0.2]):
        outcome = take_steps(job, 1, first=number)[0]
        x, target = model.preprocess(job.step.batch)
        plain.zero_grad()
        loss = sum(model.loss_terms(model.infer(model.bottom_up(x), job.step.noise), target))
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), H.grad_clip)
        plain.step()
        for mean, parameter in zip(average.parameters(), model.parameters(), strict=True):
            mean.data.lerp_(parameter.data, 1 - decay)
        assert norm > H.grad_clip
        torch.testing.assert_close((outcome[0], outcome[2:4].sum()), (norm, loss))
    torch.testing.assert_close(job.model.state_dict(), model.state_dict())
    torch.testing.assert_close(job.state.ema_model.state_dict(), average.state_dict())
    moments = {name: plain.state[parameter]["exp_avg"] for name, parameter in model.named_parameters()}
    torch.testing.assert_close(job.state.adam_state().exp_avg, moments, atol=1e-7, rtol=1e-3)


def test_muon_matches_torchs_on_matrices_and_adamw_elsewhere():
    job = prepared_job(optimizer="muon", wd=0.5, lr=0.01, width=16)
    H, state = job.H, job.state

    def plain(buffer):
        views = state.layout.views(buffer.clone())
        return {name: view.flatten(1) if name.endswith(".weight") else view.flatten() for name, view in views.items()}

    start, expected = plain(state.weights), plain(state.weights)
    matrices, others = ([x for x in expected.values() if x.ndim == ndim] for ndim in (2, 1))
    muon = torch.optim.Muon(matrices, H.lr, H.wd, H.adam_beta1, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW(others, H.lr, (H.adam_beta1, H.adam_beta2), weight_decay=H.wd)
    for divisor in torch.tensor([1.0, 5.0, 2.0]):
        for name, gradient in plain(state.gradients.normal_() / divisor).items():
            expected[name].grad = gradient
        state.optimizer.update(divisor, skip=torch.tensor(False))
        muon.step()
        adamw.step()
    for name, found in plain(state.weights).items():
        error = (found - expected[name]).norm() / (found - start[name]).norm()
        assert error < (0.05 if found.ndim == 2 else 1e-4), name  # torch orthogonalises in bf16.


@pytest.mark.parametrize("optimizer", ["adamw", "apex", "muon"])
@pytest.mark.parametrize("fault", ["nan loss", "infinite loss", "nan gradient", "large gradient"])
def test_a_bad_step_changes_nothing_and_the_next_goes_on(apex, monkeypatch, optimizer, fault):
    job = prepared_job(optimizer=optimizer, skip_threshold=400 if fault == "large gradient" else -1)
    take_steps(job, 2)
    before, honest = snapshot(job.state), job.model.loss_terms

    def spoiled(record, target):
        distortion, rate = honest(record, target)
        if fault.endswith("gradient"):
            distortion.register_hook(lambda grad: grad * (1e6 if fault == "large gradient" else torch.nan))
            return distortion, rate
        return distortion + (torch.nan if fault == "nan loss" else torch.inf), rate

    with monkeypatch.context() as patch:
        patch.setattr(job.model, "loss_terms", spoiled)
        assert take_steps(job, 1, first=2)[0, 1] == 0
    assert_identical(snapshot(job.state), before)
    assert take_steps(job, 1, first=3)[0, 1] == 1
    assert job.state.weights.isfinite().all()


@pytest.mark.parametrize("changes", [{"micro_batch": 3}, {"n_batch": 2, "accumulate": 4}, {"recompute": True}])
def test_splitting_or_recomputing_leaves_the_gradient_as_it_was(changes):
    whole, split = prepared_job(), prepared_job(**changes)
    torch.testing.assert_close(take_steps(split, 2), take_steps(whole, 2))
    torch.testing.assert_close(split.state.gradients, whole.state.gradients)


def test_a_frozen_encoder_stays_as_it_is():
    def build(H):
        model = VAE(H)
        model.encoder.requires_grad_(False)
        return model

    job = Job(Origin(Request.of("demo", TINY)), Project(build_model=build), Ranks())
    before = copy.deepcopy(job.model)
    take_steps(job, 2)
    assert_identical(job.model.encoder.state_dict(), before.encoder.state_dict())
    assert not job.model.decoder.gain.equal(before.decoder.gain)


def test_cpu_ranks_share_one_budget_for_activations(monkeypatch):
    monkeypatch.setattr(step, "CPU_ACTIVATION_BYTES", 2**21)
    alone, crowded = (prepared_job(Ranks(on_this_host=ranks), n_batch=256).step.micro_batch for ranks in (1, 4))
    assert 256 > alone >= 3 * crowded > 3
    assert prepared_job(n_batch=256, recompute=True).step.micro_batch > alone


def test_noise_differs_by_rank_and_step():
    first, second = prepared_job(Ranks(0, 2)), prepared_job(Ranks(1, 2))
    noises = []
    for job, number in [(first, 0), (first, 1), (second, 0), (first, 0)]:
        take_steps(job, 1, first=number)
        noises.append(job.step.noise.sum().item())
    assert noises[0] == noises[3] and len(set(noises)) == 3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"optimizer": "muon", "patch": 2, "enc_blocks": "4d2,2", "dec_blocks": "2,4m2"},
        {"heads": "paper", "likelihood": "poisson", "accumulate": 2},
        {"latent": "gaussian", "likelihood": "gaussian", "precision": "bf16"},
        {"likelihood": "bernoulli", "recompute": True, "posterior": "gamma"},
    ],
)
def test_the_step_makes_no_host_round_trip(changes):
    job = prepared_job(**changes)
    with NoHostRoundTrip():
        capture.run(job.step._work)
    assert job.state.updates == 1


def test_the_round_trip_check_notices_one():
    for round_trip in (torch.Tensor.item, torch.Tensor.nonzero, lambda x: x[x > 0], lambda x: torch.tensor(1.0)):
        x = torch.ones(1)
        with pytest.raises(AssertionError), NoHostRoundTrip():
            round_trip(x)


@pytest.mark.parametrize(
    ("changes", "actions"),
    [({}, 1), ({"accumulate": 2, "posterior": "gamma", "optimizer": "muon"}, 1), ({"optimizer": "apex"}, 3)],
)
def test_a_replayed_step_equals_the_eager_one(taped, apex, changes, actions):
    replayed, eager = prepared_job(**changes), prepared_job(cuda_graph=False, **changes)
    assert (replayed.step.captured, eager.step.captured, len(replayed.step._program)) == (True, False, actions)
    assert_identical(snapshot(replayed.state), snapshot(eager.state))  # Capturing made no update.
    assert_identical(take_steps(replayed, 4), take_steps(eager, 4))
    assert_identical(snapshot(replayed.state), snapshot(eager.state))


def test_a_failed_capture_gives_one_line_and_an_eager_step(monkeypatch):
    def refuse(work):
        raise RuntimeError("operation not permitted\nand much more")

    monkeypatch.setattr(capture, "possible_on", lambda device: True)
    monkeypatch.setattr(capture, "capture", refuse)
    lines = []
    job = prepared_job(say=lines.append)
    assert lines == ["going on without a CUDA graph: operation not permitted"]
    assert_identical(take_steps(job, 2), take_steps(prepared_job(cuda_graph=False), 2))
