"""The distance itself, and the `fid` command. Tests of the real extractors need the `fid` extra."""

import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from helpers import RUN, TRAIN, execute, python
from scipy import linalg

from vdvae_gamma.data.pictures import read_pictures
from vdvae_gamma.evaluation import extractors
from vdvae_gamma.metrics.frechet import Gaussian, fit_gaussian, frechet_distance, moment_sums
from vdvae_gamma.runs import Run

STAND_IN = """
import torch

class FeatureExtractorInceptionV3(torch.nn.Linear):
    def __init__(self, name, features, path):
        super().__init__(192, 2048)
        self.load_state_dict(torch.load(path, weights_only=False))

    def forward(self, pixels):
        return (super().forward(pixels[..., :8, :8].flatten(1) / 255).relu(),)
"""


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """The flags for a small network with torch-fidelity's interface, here and in child processes."""
    Path("torch_fidelity.py").write_text(STAND_IN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    real = sys.modules.pop("torch_fidelity", None)
    torch.save(torch.nn.Linear(192, 2048).state_dict(), "weights.pth")
    yield ["--weights", "weights.pth", "--device", "cpu", "--json"]
    sys.modules.pop("torch_fidelity", None)
    sys.modules.update({"torch_fidelity": real} if real else {})


def fitted(features):
    return fit_gaussian(moment_sums(np.array_split(features, 7), features.shape[1]))


def random_images(n, seed=0):
    return np.random.default_rng(seed).integers(256, size=(n, 8, 8, 3), dtype=np.uint8)


def test_moments_in_batches_match_numpy():
    features = np.random.default_rng(0).normal(100, 1, (5000, 6)).astype(np.float32)
    mean, covariance = fitted(features)
    np.testing.assert_allclose(mean, features.mean(0, dtype=np.float64))
    np.testing.assert_allclose(covariance, np.cov(features, rowvar=False), atol=1e-9)


@pytest.mark.parametrize("zeros", [0, 3, 10])
def test_covariances_with_shared_axes_give_the_closed_form(zeros):
    generator = np.random.default_rng(1)
    axes = linalg.qr(generator.normal(size=(10, 10)))[0]
    means, stds = generator.normal(size=(2, 10)), generator.uniform(0.1, 3, (2, 10))
    stds[0, :zeros] = 0
    a, b = (Gaussian(mean, axes * std**2 @ axes.T) for mean, std in zip(means, stds, strict=True))
    expected = np.square(np.diff(means, axis=0)).sum() + np.square(np.diff(stds, axis=0)).sum()
    assert frechet_distance(a, b) == pytest.approx(expected) == frechet_distance(b, a)
    assert frechet_distance(a, a) == pytest.approx(0, abs=1e-9)


def test_any_covariances_match_the_matrix_square_root():
    generator = np.random.default_rng(2)
    a, b = (fitted(generator.normal(size=(100, 12)) @ generator.normal(size=(12, 12))) for _ in range(2))
    traces = np.trace(a.covariance + b.covariance - 2 * linalg.sqrtm(a.covariance @ b.covariance).real)
    assert frechet_distance(a, b) == pytest.approx(np.square(a.mean - b.mean).sum() + traces)


def test_samples_score_alike_from_memory_from_files_and_on_two_ranks(cli, weights):
    cli(*TRAIN, "--max_steps", 1).ok()
    reference = ["--against", "digits", "--limit", 70, *weights]
    outcome = cli("fid", RUN, "--n", 21, "--temperature", 0.9, *reference)
    result = outcome.json()
    assert "not comparable with published FID" in outcome.out
    assert (result["n"], result["n_reference"], result["temperature"]) == (21, 70, 0.9)
    assert Run(RUN).results()[0].items() >= result.items()
    for out in ("pictures", "array.npy"):
        cli("sample", RUN, "--n", 21, "--temperature", 0.9, "--out", out, "--device", "cpu").ok()
        assert cli("fid", out, *reference).json()["fid"] == pytest.approx(result["fid"], rel=1e-5)
    (cached,) = Path("cache").rglob("*.npz")
    cached.unlink()
    spread = execute(*python(2), "-m", "vdvae_gamma", "fid", RUN, "--n", 21, "--temperature", 0.9, *reference)
    assert spread.json()["fid"] == pytest.approx(result["fid"], rel=1e-5)
    assert cached.exists()


def test_the_reference_is_cached_until_its_pixels_or_the_weights_change(cli, weights, monkeypatch):
    seen, extract = [], extractors.Extractor.__call__
    monkeypatch.setattr(extractors.Extractor, "__call__", lambda *args: seen.append(len(args[1])) or extract(*args))

    def extracts_the_reference():
        seen.clear()
        cli("fid", "a.npy", "--against", "b.npy", *weights).ok()
        return 9 in seen

    np.save("a.npy", random_images(5))
    np.save("b.npy", random_images(9))
    assert extracts_the_reference() and not extracts_the_reference()
    np.save("b.npy", random_images(9, seed=1))
    assert extracts_the_reference()
    torch.save(torch.nn.Linear(192, 2048).state_dict(), "weights.pth")
    assert extracts_the_reference()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("content", [None, b"<html>", {"other": torch.ones(1)}, {"weight": Trap()}])
def test_bad_weights_are_refused_before_any_sampling_and_never_run(cli, weights, monkeypatch, content):
    cli(*TRAIN, "--max_steps", 1).ok()
    monkeypatch.setattr("vdvae_gamma.evaluation.samples.draw_samples", None)
    path = Path("weights.pth")
    path.unlink()
    if content:
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    assert "weights.pth" in cli("fid", RUN, *weights).refusal()
    assert not Path("ran").exists()


def test_bad_pictures_are_named(cli, weights):
    def refusal(*words):
        return cli("fid", *words, *weights).refusal()

    Path("pictures").mkdir()
    assert "--against" in refusal("pictures")
    assert "no pictures" in refusal("pictures", "--against", "digits")
    iio.imwrite("pictures/a.png", random_images(1)[0])
    assert "two images" in refusal("pictures", "--against", "digits")
    iio.imwrite("pictures/b.png", random_images(1)[0, :4])
    assert "b.png differs in size" in refusal("pictures", "--against", "pictures")
    Path("pictures/b.png").write_text("not a picture")
    assert "b.png" in refusal("pictures", "--against", "pictures")
    np.save("floats.npy", random_images(3) / 255)
    assert "not uint8" in refusal("floats.npy", "--against", "digits")


def test_a_folder_gives_the_same_pixels_however_it_was_saved():
    grey = random_images(1)[0, ..., 0]
    Path("pictures/below/.hidden").mkdir(parents=True)
    for name, picture in {
        "grey.PNG": grey,
        "deep.png": grey.astype(np.uint16) * 257,
        "below/colour.bmp": np.dstack([grey] * 3),
        "below/.hidden/thumbnail.png": grey[:2],
    }.items():
        iio.imwrite(Path("pictures", name), picture, plugin="pillow", extension=Path(name).suffix.lower())
    for stray in ("._grey.png", "Thumbs.db"):
        Path("pictures", stray).write_text("not a picture")
    np.testing.assert_array_equal(read_pictures(Path("pictures"))[:], np.broadcast_to(grey[..., None], (3, 8, 8, 3)))


def test_features_and_distance_agree_with_torch_fidelity(monkeypatch):
    library = pytest.importorskip("torch_fidelity", reason="needs the fid extra")
    with monkeypatch.context() as patch:  # Random weights, and so no download.
        patch.setattr(library.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, "weights.pth")
        theirs = library.FeatureExtractorInceptionV3("inception", ["2048"], "weights.pth")
    for name, tensor in theirs.state_dict().items():
        if name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(tensor)
        elif name.endswith(("bn.bias", "running_mean")):
            tensor.normal_(0, 0.1)
    torch.save(theirs.state_dict(), "weights.pth")
    images = random_images(6)
    (features,) = theirs(torch.from_numpy(images).movedim(-1, 1).contiguous())
    found = extractors.load_extractor("weights.pth", torch.device("cpu"))(images)
    np.testing.assert_allclose(found, features, atol=1e-4 * features.max().item())

    sides = [torch.rand(300, 64).double() @ torch.rand(64, 64).double() for _ in range(2)]
    statistics = map(library.metric_fid.fid_features_to_statistics, sides)
    (expected,) = library.metric_fid.fid_statistics_to_metric(*statistics, verbose=False).values()
    assert frechet_distance(*(fitted(side.numpy()) for side in sides)) == pytest.approx(expected)
