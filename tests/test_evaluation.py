import json
import math
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from helpers import RUN, TRAIN, random_pixels, records, shaken_model, tiny_settings

from vdvae_gamma.data import Images
from vdvae_gamma.evaluation.layers import measure_layers
from vdvae_gamma.evaluation.likelihood import bounds_by_example, measure_likelihood
from vdvae_gamma.evaluation.passes import Evaluator
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.ranks import Ranks


def evaluator(model, **changes):
    return Evaluator(model, replace(model.H, **changes), Ranks())


def images_for(model, n):
    return Images.of(random_pixels(model.H, n).numpy())


@pytest.mark.parametrize("iw_samples", [1, 7])
@pytest.mark.parametrize("likelihood", ["logistic_mixture", "bernoulli"])
def test_each_examples_result_ignores_the_batch_size_and_the_other_examples(iw_samples, likelihood):
    model = shaken_model(likelihood=likelihood)
    images = images_for(model, 11)
    singly = torch.stack(bounds_by_example(evaluator(model, n_batch=1), images, iw_samples))
    for n_batch, n in [(3, 11), (4, 10), (30, 11), (100, 5)]:
        found = bounds_by_example(evaluator(model, n_batch=n_batch), images.first(n), iw_samples)
        torch.testing.assert_close(torch.stack(found), singly[:, :n], atol=1e-3, rtol=0)


@pytest.mark.parametrize("changes", [{}, {"heads": "paper"}, {"posterior": "gamma"}, {"latent": "gaussian"}])
def test_the_importance_sampled_bound_converges_to_the_exact_likelihood(changes):
    """With one latent unit, the likelihood is a sum over a grid."""
    model = shaken_model(enc_blocks="2d2,1", dec_blocks="1,2m1", zdim=1, **changes).requires_grad_(False)
    top, bottom = model.decoder.dec_blocks
    top.z_proj.weight *= 2
    for silenced in (bottom.z_proj, bottom.enc.c4, bottom.prior.c4):
        silenced.weight.zero_()
        silenced.bias.fill_(model.family.head_bias)
    images = images_for(model, 2)
    grid = torch.linspace(-15, 6, 4001)
    record = model.generate(len(grid), [grid.view(-1, 1, 1, 1)])
    log_prior = record.layers[0].prior.log_prob(record.layers[0].value).flatten() + math.log(grid[1] - grid[0])
    targets = model.preprocess(torch.from_numpy(images[:]))[1]
    joint = [log_prior - model.distortion_nats(record, target.expand(len(grid), -1, -1, -1)) for target in targets]
    exact = -torch.stack(joint).logsumexp(1).double()
    distortion, rate, bound = bounds_by_example(evaluator(model, n_batch=1000), images, iw_samples=8000)
    torch.testing.assert_close(bound, exact, atol=0.02, rtol=0)
    assert (distortion + rate > exact + 0.04).all()


def test_a_pass_holds_no_more_rows_for_more_samples():
    model = shaken_model()
    assert {len(each.target) for each in evaluator(model).passes(images_for(model, 2), draws=640)} == {
        evaluator(model).rows
    }


def test_a_non_finite_example_is_not_hidden(monkeypatch):
    model = shaken_model()
    honest = model.distortion_nats
    monkeypatch.setattr(model, "distortion_nats", lambda *args: honest(*args) + torch.tensor([0, torch.nan, 0]))
    result = measure_likelihood(evaluator(model), images_for(model, 3))
    assert result["non_finite"] == 1 and math.isnan(result["bpd"])


def test_layer_statistics_of_known_posteriors():
    model = VAE(tiny_settings()).requires_grad_(False)
    top, bottom = model.decoder.dec_blocks
    for layer in (top, bottom):
        layer.enc.c4.weight.zero_()
    top.enc.c4.bias[0] = 3  # One sharp channel of 2×2 units is active, and never near zero.
    # The bottom layer sits at the floor for α = 0.1: it pays 0.157 nats a unit, and is idle.
    for head, values in [(bottom.prior.c4, (6 * math.atanh(math.log(0.1) / 6), 0)), (bottom.enc.c4, (-1.515, 0))]:
        head.bias[:4] = torch.tensor(values).repeat_interleave(2)
    found = measure_layers(evaluator(model, n_batch=60), images_for(model, 250))
    assert (found["units"], found["active_units"]) == ([8, 128], [4, 0])
    assert found["kl_nats"][1] == pytest.approx(0.157 * 128, rel=0.02)
    shape = math.exp(-1.515)
    assert found["near_zero"][0] == pytest.approx(0.005, abs=0.005)
    assert found["near_zero"][1] == pytest.approx(
        1 - math.exp(-((0.01 * math.gamma(1 + 1 / shape)) ** shape)), abs=0.02
    )


def test_evaluate_names_its_weights_and_stores_the_result(cli):
    cli(*TRAIN, "--max_steps", 2).ok()
    assert "latest EMA weights at step 2" in cli("evaluate", RUN).ok().out
    cli("train", "--resume", "--max_steps", 5, "--iters_per_eval", 4, "--device", "cpu").ok()
    result = cli("evaluate", RUN, "--split", "valid", "--device", "cpu", "--json").json()
    assert (result["weights"], result["step"], result["n"]) == ("best validated EMA weights", 4, 128)
    assert result["elbo"] == pytest.approx(records("eval_loss")[0]["elbo"])
    assert (
        result["bpd"] == pytest.approx(result["elbo"] / math.log(2)) == pytest.approx(result["nats"] / 64 / math.log(2))
    )

    shared = RUN / "latest-model-ema.th"
    tighter = cli(
        *TRAIN, "--test_eval", "--restore_ema_path", shared, "--iw_samples", 20, "--limit", 9, "--json"
    ).json()
    assert tighter["bpd"] < tighter["elbo"] / math.log(2)
    stored = json.loads((RUN / "results.jsonl").read_text().splitlines()[-1])
    assert [stored[key] for key in ("version", "step", "split", "n", "iw_samples")] == [1, 5, "test", 9, 20]
    assert len(records("test_loss")) == 3


def test_random_initial_weights_are_not_scored(cli):
    cli(*TRAIN, "--max_steps", 0).ok()
    assert "no update yet" in cli("evaluate", RUN).refusal()


def test_sample_writes_the_same_images_in_each_form(cli):
    cli(*TRAIN, "--max_steps", 1).ok()
    for out in ("grid.png", "array.npy", "folder"):
        cli("sample", RUN, "--n", 11, "--temperature", 0.8, "--out", out).ok()
    array = np.load("array.npy")
    assert array.shape == (11, 8, 8, 1)
    assert (iio.imread("folder/10.png") == array[10, ..., 0]).all()
    assert (iio.imread("grid.png")[6:30:3, 6:30:3] == array[0, ..., 0]).all()
    assert "in use" in cli("sample", RUN, "--out", "folder").refusal()
    assert "--temperature" in cli("sample", RUN, "--temperature", -1).refusal()
