"""Pictures as people keep them, and the preset that fits itself to them."""

import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import RUN, assert_identical, records, stored_tensors
from PIL import Image

from vdvae_gamma.checkpoints import Checkpoint
from vdvae_gamma.data.albums import Decoded, open_album
from vdvae_gamma.data.own import OwnPictures
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import settings
from vdvae_gamma.training.fitting import _layers

GREY = np.add.outer(np.arange(16) * 12, np.arange(16) * 4).astype(np.uint8)
IMAGES = "train", "--hps", "images", "--width", 8, "--device", "cpu", "--max_steps"


def decoded(path, side=16, **options):
    album = open_album(Path(path), **options)
    return album.names, Decoded(album, side, 3)[np.arange(len(album))].astype(int)


def write_folder(folder, pictures):
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return folder


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def test_every_way_to_save_one_picture_gives_that_picture(capsys):
    root, plain = Path("photos"), Image.fromarray(GREY)
    for folder in ("trip/day 1", "__MACOSX", ".thumbnails"):
        (root / folder).mkdir(parents=True)
    turned = Image.Exif()
    turned[274] = 6
    plain.rotate(90).save(root / "trip/day 1/turned.JPG", exif=turned, quality=100)
    plain.rotate(90).save(root / "turned.tiff", exif=turned)
    plain.convert("CMYK").save(root / "print.jpeg", quality=100)
    plain.convert("RGB").convert("P", palette=Image.Palette.ADAPTIVE).save(root / "palette.gif")
    plain.convert("RGB").save(root / "web.webp", lossless=True)
    plain.convert("LA").save(root / "misnamed.jpg", "PNG")
    plain.resize((160, 160), Image.Resampling.NEAREST).save(root / "large.jpg", quality=100)
    Image.fromarray(GREY * np.uint16(257)).save(root / "deep.png")
    Image.fromarray(GREY * np.uint16(257)).save(root / "deep.pgm")
    Image.fromarray(GREY / np.float32(255)).save(root / "float.tif")
    Image.fromarray(np.pad(GREY, [(0, 0), (5, 5)])).save(root / "wide.bmp")
    Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])).save(root / "black on clear.png")
    for stray in ("Thumbs.db", ".DS_Store", "._deep.png", "__MACOSX/a.png", ".thumbnails/a.png", "labels.csv"):
        (root / stray).write_text("no picture")
    shutil.make_archive("photos", "zip", root)
    (root / "trip/circle").symlink_to(root.resolve())

    names, pixels = decoded(root)
    assert len(names) == 12 and names == sorted(names) and "trip/day 1/turned.JPG" in names
    for name, picture in zip(names, pixels, strict=True):
        assert abs(picture - GREY[..., None]).max() <= 3, name
    assert open_album(root).others == ["labels.csv"]
    zipped_names, zipped = decoded("photos.zip")
    assert zipped_names == names and (zipped == pixels).all()


def test_every_layout_and_scale_of_an_array_gives_the_same_pixels():
    colour = noise(5, 16, 16, 3)
    grey, binary = colour[..., :1], colour[..., 0] > 127
    same = [
        colour,
        colour / 255,
        colour / 127.5 - 1,
        colour.astype(int),
        colour * np.uint16(257),
        colour.transpose(0, 3, 1, 2),
    ]
    cases = [(each, colour) for each in same] + [(grey, grey), (grey.reshape(5, -1), grey)]
    for array, wanted in [*cases, (binary, 255 * binary[..., None]), (binary.astype("u1"), 255 * binary[..., None])]:
        np.save("a.npy", array)
        np.savez_compressed("a.npz", labels=np.arange(5), pictures=array)
        assert (decoded("a.npy")[1] == wanted).all() and (decoded("a.npz")[1] == wanted).all()
    np.savez("two.npz", x_train=colour, x_test=grey)
    assert (decoded("two.npz", member="x_test")[1] == grey).all()
    with pytest.raises(UserError, match="x_train, x_test: name one with --column"):
        decoded("two.npz")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (noise(4, 8, 8) - 99.0, "values run from"),
        (np.full((4, 8, 8), np.nan), "nan"),
        (noise(4, 7), "shape"),
        (noise(8, 8, 3), "shape"),
        (np.array([print, print]), "objects"),
    ],
)
def test_an_array_that_is_no_pictures_is_refused(cli, array, cause):
    np.save("a.npy", array)
    assert cause in cli(*IMAGES, 1, "--dataset", "a.npy").refusal()


def test_all_unreadable_pictures_are_named(cli):
    folder = write_folder(Path("photos"), noise(4, 16, 16))
    whole = (folder / "1.png").read_bytes()
    (folder / "cut.png").write_bytes(whole[:100])
    (folder / "phone.HEIC").write_bytes(b"ftypheic")
    (folder / "program.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    (folder / "gone.png").symlink_to("nowhere")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + whole[24:29]
    (folder / "vast.png").write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    outcome = cli(*IMAGES, 1, "--dataset", "photos")
    message = outcome.err.splitlines()[-1]
    assert outcome.code and all(name in message for name in ("cut.png", "phone.HEIC", "program.png", "gone.png"))
    assert "'vast.png' (it has more than 268,435,456 pixels)" in message and not RUN.exists()


@pytest.mark.parametrize("command", [[*IMAGES, 1, "--dataset"], ["gbn"]])
def test_an_archive_that_would_explode_is_refused_unread(cli, command):
    with zipfile.ZipFile("vast.npz", "w") as archive:
        archive.writestr("data.npy", b"")
        archive.getinfo("data.npy").file_size = 2**40
    assert "1,024.0 GiB" in cli(*command, "vast.npz").refusal()


def test_the_cache_notices_changes_and_keeps_the_split(capsys):
    pictures = noise(41, 8, 8, 3)
    folder = write_folder(Path("photos"), pictures[:40])

    def read():
        splits = OwnPictures(folder).splits(8, 3)
        return "decoding" in capsys.readouterr().err, *({each.tobytes() for each in split[:]} for split in splits[:2])

    fresh, train, valid = read()
    assert fresh and len(valid) == 4 and train | valid == {each.tobytes() for each in pictures[:40]}
    assert read() == (False, train, valid)
    (folder / "7.png").unlink()
    Image.fromarray(pictures[40]).save(folder / "7.png")
    fresh, *changed = read()
    assert fresh and len(changed[0] - train) + len(changed[1] - valid) == 1
    assert len(list(Path(".cache/vdvae-gamma").glob("*.npy"))) == 1


@pytest.mark.parametrize(
    ("pictures", "wanted"),
    [
        (noise(20, 75, 100, 3), ((64, 64, 3), "logistic_mixture")),
        (noise(20, 28, 28), ((28, 28, 1), "logistic_mixture")),
        (noise(3, 9, 9) > 99, ((9, 9, 1), "bernoulli")),
        ([*noise(30, 8, 8), noise(8, 8, 3)], ((8, 8, 3), "logistic_mixture")),
    ],
)
def test_the_preset_fits_itself_to_the_pictures(cli, pictures, wanted):
    out = cli(*IMAGES, 1, "--dataset", write_folder(Path("photos"), pictures)).ok().out
    H = Checkpoint.load(RUN / "latest-model.th").settings
    assert (H.image_shape, H.likelihood) == wanted and f"--dec_blocks {H.dec_blocks}" in out


@pytest.mark.parametrize("gpu", [False, True])
def test_every_side_gets_layers_that_fit(gpu):
    for side in [*range(1, 66), 128, 1024]:
        assert settings("images", **_layers(side, gpu)).image_size == side


def test_a_run_inside_the_folder_never_trains_on_its_own_samples(cli, monkeypatch):
    monkeypatch.chdir(write_folder(Path("photos"), noise(10, 8, 8)))
    cli(*IMAGES, 1, "--dataset", ".").ok()
    assert "decoding" not in cli(*IMAGES, 2, "--dataset", ".", "--resume").ok().err
    assert (RUN / "samples-1.png").exists() and not records("start")[-1]["changed"]


def test_a_run_on_own_pictures_resumes_exactly_and_says_when_they_changed(cli):
    folder = write_folder(Path("photos"), noise(30, 8, 8, 3))
    cli(*IMAGES, 2, "--dataset", "photos/").ok()
    cli(*IMAGES, 4, "--dataset", "photos/", "--resume").ok()
    cli(*IMAGES, 4, "--dataset", "photos/", "--desc", "whole").ok()
    assert_identical(*(stored_tensors(RUN.parent / name / "latest-model.th") for name in ("test", "whole")))
    assert [cli("evaluate", RUN, "--json").json()[key] for key in ("split", "n")] == ["valid", 3]
    other = cli("evaluate", RUN, "--dataset", write_folder(Path("other"), noise(5, 20, 20)), "--json").json()
    assert (other["split"], other["n"]) == ("all", 5)

    (folder / "3.png").unlink()
    (folder / "4.png").unlink()
    cli("train", "--resume", RUN, "--max_steps", 5).ok()
    assert records("start")[-1]["changed"] == ["training images from 27 to 26"]
    assert "--dataset PATH" in cli(*IMAGES, 1).refusal()
