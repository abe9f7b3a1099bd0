"""The single-layer VAE, its regularisers and its commands."""

import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from helpers import RUN, assert_identical, records, stored_tensors
from scipy import special, stats

from vdvae_gamma.data.factors import GRIDS, Grid
from vdvae_gamma.data.sprites import Sprites
from vdvae_gamma.hps import settings
from vdvae_gamma.models.single import Doubling, SingleVAE
from vdvae_gamma.objectives.regularised import Regularised, covariance_penalty, total_correlation

BASELINES = "beta_vae", "factor_vae", "beta_tcvae", "dip_vae_i", "dip_vae_ii"
FEW = "--n_batch", 8, "--eval_limit", 8, "--num_images_visualize", 2, "--device", "cpu"


@pytest.fixture(autouse=True)
def small_grid_and_discriminator(monkeypatch, request):
    images = Sprites().images[:, ::5, :10:5, ::15, ::15]
    factors = dict(zip(["shape", "scale", "orientation", "x", "y"], images.shape, strict=False))
    monkeypatch.setitem(GRIDS, "sprites", lambda root: Grid(images.reshape(-1, 64, 64, 1), factors))
    if "sizes" not in request.node.name:
        monkeypatch.setattr("vdvae_gamma.models.single._DISCRIMINATOR_WIDTHS", [16, 16])


def batch_through(presets, **flags):
    H = settings(presets, **flags)
    model = SingleVAE(H)
    with torch.no_grad():
        for head in model.decoder.heads:
            head.weight *= 30
    objective = Regularised(model, H)
    batch, noise = torch.from_numpy(Sprites()[np.arange(6) * 123_457]), torch.rand(6, objective.noise_size)
    record = model.infer(model.bottom_up(model.preprocess(batch)[0]), noise[:, : model.noise_size])
    return objective, batch, noise, record


def as_scipy(posterior):
    first, second = (each.detach().flatten(1).double().numpy() for each in posterior[:2])
    if len(posterior) == 3:
        return stats.weibull_min(np.exp(first), scale=np.exp(second))
    return stats.norm(first, np.exp(second))


def test_the_networks_have_the_studys_sizes():
    model = SingleVAE(settings("dsprites,factor_vae"))
    parts = model.encoder, model.decoder.heads, model.decoder.out_net, model.discriminator
    trunk, heads, *rest = (sum(each.numel() for each in part.parameters()) for part in parts)
    assert [trunk + heads, *rest] == [309_204, 381_313, 5_018_002]


@pytest.mark.parametrize(("latent", "prior"), [("gamma", stats.expon), ("gaussian", stats.norm)])
def test_the_loss_and_penalties_are_their_definitions(latent, prior):
    objective, batch, noise, record = batch_through("sprites,beta_vae", latent=latent)
    family, (layer,) = objective.model.family, record.layers
    posterior, draws = as_scipy(layer.posterior), family.natural(layer.value).detach().flatten(1).double().numpy()
    kl = -posterior.entropy() - prior.logpdf(posterior.ppf((np.arange(20_000) + 0.5)[:, None, None] / 20_000)).mean(0)
    reconstruction = -stats.bernoulli(record.output.detach().sigmoid()).logpmf(batch / 255).sum()
    objective.kl_weight.fill_(4)
    assert objective(batch, noise).value.item() == pytest.approx((reconstruction + 4 * kl.sum()) / 6, rel=1e-4)

    densities = posterior.logpdf(draws[:, None])
    wanted = special.logsumexp(densities.sum(2), 1) - special.logsumexp(densities, 1).sum(1)
    assert total_correlation(layer).item() == pytest.approx(wanted.mean(), abs=1e-3)

    covariance = np.cov(posterior.mean().T, bias=True)
    for of_draws, matrix, weight in [(False, covariance, 10), (True, covariance + np.diag(posterior.var().mean(0)), 1)]:
        wanted = np.sum((matrix - np.eye(10)) ** 2 * np.where(np.eye(10), weight, 1))
        assert covariance_penalty(family, layer, of_draws).item() == pytest.approx(wanted, rel=1e-3)


def test_doubling_in_bf16_is_the_transposed_convolution():
    layer, x = Doubling(5, 3), torch.randn(2, 5, 4, 4)
    torch.testing.assert_close(layer(x), layer.bfloat16()(x.bfloat16()).float(), rtol=0, atol=0.02)


def test_sharp_weibulls_leave_the_total_correlation_a_gradient():
    objective, batch, noise, _ = batch_through("sprites,beta_tcvae")
    objective.model.decoder.heads[0].bias.data.fill_(3000)
    objective(batch, noise).value.backward()
    assert all(each.grad.isfinite().all() for each in objective.model.parameters())


def test_factor_vaes_two_losses_keep_to_their_own_networks():
    objective, _, noise, record = batch_through("sprites,factor_vae")
    weights = objective.model.encoder.trunk[0].weight, objective.model.discriminator[0].weight
    for own, loss in enumerate(objective._discriminate(record.layers[0], noise[:, 10:])):
        gradients = torch.autograd.grad(loss, weights, allow_unused=True)
        assert gradients[own].any() and gradients[1 - own] is None


def test_the_discriminator_has_its_own_betas_and_resumes_exactly(cli):
    train = "train", "--hps", "sprites,factor_vae", *FEW
    cli(*train, "--max_steps", 1).ok()
    adam = stored_tensors(RUN / "latest-model.th")["adam"]
    for name, (first, second) in {"discriminator.0.weight": (0.5, 0.9), "encoder.trunk.0.weight": (0.9, 0.999)}.items():
        ratio = adam["exp_avg"][name].square().sum() / adam["exp_avg_sq"][name].sum()
        assert ratio.item() == pytest.approx((1 - first) ** 2 / (1 - second), rel=1e-3)
    cli(*train, "--max_steps", 3, "--resume").ok()
    cli(*train, "--max_steps", 3, "--desc", "unbroken").ok()
    assert_identical(*(stored_tensors(RUN.parent / name / "latest-model.th") for name in ("test", "unbroken")))


@pytest.mark.parametrize("latent", ["gamma", "gaussian"])
@pytest.mark.parametrize("baseline", BASELINES)
def test_every_baseline_learns_with_either_family(cli, baseline, latent):
    cli("train", "--hps", f"sprites,{baseline}", "--latent", latent, *FEW, "--lr", 1e-3, "--num_steps", 16).ok()
    first, *_, last = records("train_loss")
    assert last["distortion"] < 0.8 * first["distortion"] and not last["skipped_updates"]
    assert bool(last.get("penalty")) == (baseline != "beta_vae")
    assert not list(RUN.glob("best-*"))


def test_a_run_is_scored_drawn_and_tabled(cli):
    cli("train", "--hps", "sprites,dip_vae_ii", *FEW, "--num_steps", 2).ok()
    result = cli("disentangle", RUN, "--n", 100, "--json", "--out", "scores.json").json()
    assert result == json.loads(Path("scores.json").read_text()) and 0 < result["dci_informativeness"] <= 1
    assert result["reconstruction"] == pytest.approx(4096 * np.log(2), rel=0.05)
    row = next(line for line in cli("table", RUN, "--only", "scores").ok().out.splitlines() if "sprites" in line)
    assert "DIP-VAE-II, λ = 5" in row and f"{result['sap']:.3f}" in row
    assert "ours" not in cli("table", RUN, "--only", "2").ok().out

    changes = {"step": 300_000, "n": 10_000, "dataset": "cars3d", "trained_on": "cars3d"}
    (RUN / "results.jsonl").write_text(json.dumps(json.loads((RUN / "results.jsonl").read_text()) | changes) + "\n")
    assert "ours (row 1)" in cli("table", RUN, "--only", "2").ok().out

    cli("traverse", RUN).ok()
    assert iio.imread("traversals/latents.gif").shape[1:3] == (64, 640)
    assert all(iio.imread(f"traversals/{name}.png").std() > 10 for name in ("latents", "activations"))
    cli("sample", RUN, "--n", 2, "--out", "samples.npy").ok()
    assert np.load("samples.npy").shape == (2, 64, 64, 1)
    assert "no images" in cli("evaluate", RUN).refusal()


def test_a_layer_of_a_hierarchy_can_be_scored(cli):
    model = "--enc_blocks", "16d8,2", "--dec_blocks", "2,16m2", "--patch", 4, "--width", 8, "--zdim", 2
    cli("train", "--dataset", "sprites", *model, *FEW, "--max_steps", 1).ok()
    assert cli("disentangle", RUN, "--n", 100, "--json").json()["layer"] == 1
    assert "not 512" in cli("disentangle", RUN, "--layer", 2).refusal()
    assert "no layer 3" in cli("disentangle", RUN, "--layer", 3).refusal()
    assert "not known" in cli("disentangle", RUN, "--dataset", "mnist").refusal()


def test_a_regulariser_needs_its_model_and_a_whole_batch(cli):
    assert "single-layer" in cli("hps", "cifar10,factor_vae").refusal()
    assert "whole batch" in cli("hps", "sprites,beta_tcvae", "--micro_batch", 8).refusal()
