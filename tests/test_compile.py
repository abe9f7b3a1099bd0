"""Compiled blocks, on the CPU."""

import functools

import pytest
import torch
from helpers import TRAIN, assert_identical, prepared_job, random_pixels, shaken_model, take_steps
from torch._dynamo.testing import CompileCounter

from vdvae_gamma.tuning import tune


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def use_backend(monkeypatch, backend):
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))


def test_compiled_blocks_match_eager_ones():
    shape = {"enc_blocks": "8", "dec_blocks": "8x2", "image_channels": 3, "num_mixtures": 2}
    eager, compiled = shaken_model(**shape), shaken_model(**shape, compile="on")
    compiled.load_state_dict(eager.state_dict())
    tune(compiled, compiled.H)
    (x, target), noise = eager.preprocess(random_pixels(eager.H, 4)), eager.draw_noise(4)
    results = []
    for model in (eager, compiled):
        terms = model.loss_terms(model.infer(model.bottom_up(x), noise), target)
        results.append((terms, torch.autograd.grad(sum(terms), list(model.parameters()))))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] >= 4
    torch.testing.assert_close(*results)


def test_layers_of_one_shape_share_a_compilation_and_steps_add_none(monkeypatch):
    counter = CompileCounter()
    use_backend(monkeypatch, counter)
    job = prepared_job(compile="on", enc_blocks="8x3,8d4,2x3", dec_blocks="2x4,8m2,8x4")
    assert job.step.compiled
    assert counter.frame_count == 2 + 2 + 2  # Two encoder shapes, two decoder shapes, the output and its loss.
    take_steps(job, 3)
    assert counter.frame_count == 6


def test_more_shapes_than_torchs_recompile_limit_all_compile(monkeypatch, cli):
    counter = CompileCounter()
    use_backend(monkeypatch, counter)
    layers = ["--enc_blocks", "8d2,4d2,2d2,1", "--dec_blocks", "1,2m1,4m2,8m4"]
    schedule = ["--micro_batch", 3, "--max_steps", 4, "--iters_per_eval", 2, "--eval_limit", 7]
    outcome = cli(*TRAIN, *layers, *schedule, "--compile").ok()
    assert "compiled blocks" in outcome.out and "going on without" not in outcome.out
    assert counter.frame_count == 3 * (4 + 4 + 2)  # Two sizes of micro-batch, and validation.
    assert "going on without" not in cli("sample", "saved_models/test", "--n", 5, "--temperature", 0.7).ok().out


def test_a_failed_compilation_gives_one_line_and_an_eager_step(monkeypatch):
    def broken(graph, inputs):
        raise RuntimeError("no C++ compiler\nand much more")

    use_backend(monkeypatch, broken)
    lines = []
    job = prepared_job(compile="on", say=lines.append)
    assert lines == ["going on without compiled blocks: no C++ compiler"]
    assert_identical(take_steps(job, 2), take_steps(prepared_job(), 2))


@pytest.mark.parametrize(("compile", "posterior"), [("off", "weibull"), ("on", "weibull"), ("on", "gamma")])
def test_a_bf16_trunk_keeps_the_heads_in_fp32(monkeypatch, compile, posterior):
    use_backend(monkeypatch, "aot_eager")
    model = shaken_model(precision="bf16", compile=compile, posterior=posterior)
    (x, target), noise = model.preprocess(random_pixels(model.H, 4)), model.draw_noise(4)
    exact = sum(model.loss_terms(model.infer(model.bottom_up(x), noise), target))
    tune(model, model.H)
    record = model.infer(model.bottom_up(x), noise)
    heads = [record.output, *(part for layer in record.layers for part in (*layer.prior, *layer.posterior, layer.kl))]
    assert all(head.dtype == torch.float32 and (head != head.bfloat16()).any() for head in heads)
    assert 0 < abs(sum(model.loss_terms(record, target)) - exact) < 0.01
