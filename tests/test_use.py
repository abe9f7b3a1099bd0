"""Using a trained model, by command and from Python."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TRAIN
from PIL import Image

import vdvae_gamma
from vdvae_gamma.cli import main
from vdvae_gamma.data import read_dataset
from vdvae_gamma.errors import UserError

DIGITS = read_dataset("digits", ".").test[:20]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    flags = "--width 16 --n_batch 32 --lr 0.02 --max_steps 150 --dec_blocks 2,8m2 --kl_weight 0.1 --save_dir"
    main([*TRAIN, *flags.split(), str(folder)])
    return folder / "test"


@pytest.fixture
def folder():
    """Its names are in sorted order, and the last picture is noise."""
    names = ["=SUM(1).png", "a  b.png", "b/1.png", *(f"c{n:02}.png" for n in range(17)), 'z, "é".png']
    Path("in/b").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(256, size=(1, 8, 8, 1), dtype=np.uint8)
    for name, picture in zip(names, np.concatenate([DIGITS[:19], DIGITS[:1], noise]), strict=True):
        Image.fromarray(picture[..., 0]).save(f"in/{name}")
    return names


def test_codes_have_a_row_for_each_name_and_equal_pictures_get_equal_ones(cli, run, folder):
    assert cli("encode", run, "in", "--json").json()["n"] == 21
    stored = np.load("codes.npz")
    assert stored["names"].tolist() == folder and stored["layer2"].shape == (21, 2, 8, 8)
    for layer, code in enumerate(vdvae_gamma.load(run).encode(DIGITS[:19]), start=1):
        assert (stored[f"layer{layer}"][0] == stored[f"layer{layer}"][19]).all() and (code > 0).all()
        np.testing.assert_allclose(stored[f"layer{layer}"][:19], code, rtol=1e-4)
    cli("encode", run, "in/b/1.png", "--layers", 1).ok()
    assert list(np.load("codes.npz")) == ["names", "layer1"]


def test_more_layers_reconstruct_better_and_a_unit_can_be_turned_off(cli, run):
    np.save("digits.npy", DIGITS)
    model, pictures = vdvae_gamma.load(run), []
    for flags in ([], ["--layers", 1], ["--scale", "2.1=0", "1.2=3"]):
        cli("reconstruct", run, "digits.npy", "--out", "out.npy", *flags).ok()
        pictures.append(np.load("out.npy"))
    whole, top, changed = (abs(each.astype(int) - DIGITS).mean() for each in pictures)
    assert whole < 0.8 * top and whole < changed
    codes = model.encode(DIGITS[:8])
    codes[1][:, 0] = 0
    codes[0][:, 1] *= 3
    assert abs(model.decode(codes).astype(int) - pictures[2][:8]).mean() < 1
    assert "no unit 2.1" in cli("reconstruct", run, "digits.npy", "--layers", 1, "--scale", "2.1=0").refusal()
    assert "2 layers" in cli("reconstruct", run, "digits.npy", "--layers", 3).refusal()
    with pytest.raises(UserError, match="negative"):
        model.decode([-codes[0]])
    with pytest.raises(UserError, match="shaped as encode"):
        model.decode(codes[1:])


def test_likelihoods_find_the_outlier_and_agree_with_evaluate(cli, run, folder):
    cli("likelihood", run, "in").ok()
    rows = list(csv.DictReader(Path("likelihoods.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows] == [f"'{folder[0]}", *folder[1:]]
    bpd = [float(row["bpd"]) for row in rows]
    measured = cli("evaluate", run, "--dataset", "in/", "--iw_samples", 10, "--json").json()
    assert np.argmax(bpd) == 20 and np.mean(bpd) == pytest.approx(measured["bpd"], abs=1e-3)


def test_python_gives_the_commands_samples_and_leaves_the_random_state_alone(cli, run):
    cli("sample", run, "--n", 5, "--temperature", 0.7, "--out", "samples.npy").ok()
    state, model = torch.get_rng_state(), vdvae_gamma.load(os.fspath(run))
    assert (model.sample(5, 0.7) == np.load("samples.npy")).all()
    assert model.log_likelihood(DIGITS).shape == (20,) and (torch.get_rng_state() == state).all()
    assert (vdvae_gamma.load(run, seed=1).sample(5, 0.7) != np.load("samples.npy")).any()


def test_every_batch_of_reconstructions_has_its_own_noise(cli, run):
    np.save("same.npy", DIGITS[[0] * 600])
    cli("reconstruct", run, "same.npy", "--layers", 1, "--temperature", 1, "--out", "out.npy").ok()
    assert len(np.unique(np.load("out.npy"), axis=0)) == 600


def test_an_output_never_replaces_an_input_or_an_earlier_result_by_half(cli, run, folder):
    np.savez("digits.npz", DIGITS)
    assert "outside the input" in cli("encode", run, "digits.npz", "--out", "digits.npz").refusal()
    cli("encode", run, "in").ok()
    before = Path("codes.npz").read_bytes()
    Path("in/zz.png").write_text("cut short")
    assert "zz.png" in cli("encode", run, "in").refusal() and Path("codes.npz").read_bytes() == before
