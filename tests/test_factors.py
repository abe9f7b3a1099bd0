"""The factor data sets, from small files in the published layouts."""

import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from vdvae_gamma.data import factors, read_dataset
from vdvae_gamma.data.sprites import Sprites
from vdvae_gamma.errors import UserError

HERE = Path()


def noise(*shape, high=256):
    return np.random.default_rng(0).integers(high, size=shape, dtype=np.uint8)


def test_dsprites_is_read_without_its_pickle(monkeypatch):
    monkeypatch.setattr(factors, "SPRITE_FACTORS", {"shape": 3, "x": 400})
    images, name = noise(1200, 64, 64, high=2), factors.DSPRITES.url.rpartition("/")[2]
    np.savez_compressed(name, metadata=np.array({"title": print}), imgs=images)
    rows = np.array([1199, 0, 1024])
    assert (factors.read_dsprites(HERE).pixels[rows] == 255 * images[rows, ..., None]).all()
    Path(name).unlink()
    assert len(factors.read_dsprites(HERE).pixels) == 1200


def test_shapes3d_is_read_by_chunks_and_must_be_whole(monkeypatch):
    images = noise(24, 64, 64, 3)
    with h5py.File("3dshapes.h5", "w") as file:
        file.create_dataset("images", data=images, chunks=(10, 4, 4, 1), compression="gzip")
    with pytest.raises(UserError, match=r"3dshapes.h5.*should be \(\(480000"):
        factors.read_shapes3d(HERE)
    monkeypatch.setattr(factors, "SHAPES3D_FACTORS", {"size": 4, "azimuth": 6})
    assert (factors.read_shapes3d(HERE).pixels[np.arange(24)] == images).all()


@pytest.mark.parametrize("packed", [False, True])
def test_cars_are_shrunk_and_ordered_by_elevation_azimuth_and_name(monkeypatch, packed):
    monkeypatch.setattr(factors, "CARS3D_FACTORS", {"elevation": 2, "azimuth": 4, "car": 3})
    cars, folder = noise(3, 128, 128, 3, 4, 2), Path("source" if packed else "", "data/cars")
    folder.mkdir(parents=True)
    for number in (2, 0, 1):
        savemat(folder / f"car_00{number}_mesh.mat", {"im": cars[number]})
    (folder / "._car_000_mesh.mat").write_text("what macOS leaves")
    if packed:
        with tarfile.open("nips2015-analogy-data.tar.gz", "w:gz", compresslevel=1) as archive:
            archive.add("source/data", "data")
    grid = factors.read_cars3d(HERE)
    for elevation, azimuth, car in [(0, 0, 0), (1, 2, 0), (0, 3, 2), (1, 1, 1)]:
        wanted = Image.fromarray(cars[car, ..., azimuth, elevation]).resize((64, 64), Image.Resampling.LANCZOS)
        assert (grid.pixels[[np.ravel_multi_index((elevation, azimuth, car), grid.sizes)]] == wanted).all()


def test_sprites_follow_their_factors_and_stay_in_the_picture():
    images = Sprites().images
    assert images.shape == (3, 6, 40, 32, 32, 64, 64)
    areas = np.count_nonzero(images[:, :, :, [0, 15, 31], [0, 15, 31]], axis=(-1, -2))
    assert (areas == areas[..., :1]).all() and (np.diff(areas.mean((2, 3))) > 0).all()
    down, across = np.nonzero(images[0, 3, 7, 4, 20])
    assert (across.mean(), down.mean()) == (20, 36)
    assert (images[2, 5, 0] != images[2, 5, 20]).any()


def test_a_grid_trains_on_every_image_and_has_no_test_split():
    assert list(map(len, read_dataset("sprites", "."))) == [737_280, 1000, 0]
