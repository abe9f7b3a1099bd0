"""Each reader, on small made-up files in the real layouts. Downloads come from a server on the loopback."""

import gzip
import hashlib
import os
import pickle
import shutil
import struct
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import tiny_settings
from PIL import Image
from scipy.io import savemat
from sklearn.model_selection import train_test_split

from vdvae_gamma.data import Images, cifar10, handwriting, read_dataset
from vdvae_gamma.data.batches import BatchStream, evaluation_batch
from vdvae_gamma.data.download import Download
from vdvae_gamma.data.images import hold_out
from vdvae_gamma.errors import UserError


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def assert_holds(splits, train, test):
    """Training and validation share out `train` exactly, and the test split is `test` in order."""
    found = np.concatenate([splits.train[:], splits.valid[:]])
    assert sorted(image.tobytes() for image in found) == sorted(image.tobytes() for image in train)
    np.testing.assert_array_equal(splits.test[:], test)


@pytest.fixture
def server(monkeypatch):
    """Serves `files`, and notes each request in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            self.send_response(200 if self.path in site.files else 404)
            self.end_headers()
            self.wfile.write(site.files.get(self.path, b""))

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.asked, site.url = {}, [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


def write_cifar(kind, archive=False):
    images, folder = noise(6, 4, 32, 32, 3), Path(f"cifar-10-batches-{kind}")
    folder.mkdir()
    for name, batch in zip([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], images, strict=True):
        rows = batch.transpose(0, 3, 1, 2).reshape(4, -1)
        if kind == "py":
            (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": [1] * 4}, protocol=4))
        else:
            (folder / f"{name}.bin").write_bytes(np.pad(rows, [(0, 0), (1, 0)]).tobytes())
    if archive:
        with tarfile.open(f"cifar-10-{'python' if kind == 'py' else 'binary'}.tar.gz", "w:gz") as tar:
            tar.add(folder)
        shutil.rmtree(folder)
    return np.concatenate(images[:5]), images[5]


@pytest.mark.parametrize("kind", ["py", "bin"])
@pytest.mark.parametrize("archive", [False, True])
def test_cifar10_in_every_layout(kind, archive):
    expected = write_cifar(kind, archive)
    assert_holds(read_dataset("cifar10", "."), *expected)


def test_cifar10s_split_is_vdvaes():
    train, valid = hold_out(np.arange(50000), 5000, seed=11172018)
    theirs = train_test_split(np.arange(50000), test_size=5000, random_state=11172018)
    assert list(valid[:3]) == [38899, 48321, 12222]
    assert (train[:] == theirs[0]).all() and (valid[:] == theirs[1]).all()


def test_a_bad_cifar10_batch_is_named_and_never_run(cli):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    write_cifar("py")
    batch = Path("cifar-10-batches-py/data_batch_3")
    for content in (pickle.dumps({"data": Trap()}), batch.read_bytes()[:500]):
        batch.write_bytes(content)
        assert "data_batch_3" in cli("data", "cifar10").refusal()
    batch.unlink()
    assert "lacks data_batch_3" in cli("data", "cifar10").refusal()
    assert not Path("sprung").exists()


def test_a_missing_set_is_downloaded_once_however_many_ask(server, monkeypatch):
    expected = write_cifar("bin", archive=True)
    content = server.files["/cifar"] = Path("cifar-10-binary.tar.gz").read_bytes()
    download = Download(f"{server.url}/cifar", "sha256", hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(cifar10, "BINARY_ARCHIVE", download)
    with ThreadPoolExecutor(4) as pool:
        for splits in pool.map(read_dataset, ["cifar10"] * 4, ["new/root"] * 4):
            assert_holds(splits, *expected)
    assert server.asked == ["/cifar"]


@pytest.mark.parametrize(("address", "named"), [("/page", "checksum"), ("/gone", "404")])
def test_a_failed_download_says_which_file_to_put_where(server, monkeypatch, cli, address, named):
    server.files["/page"] = b"<html>Sign in</html>"
    monkeypatch.setattr(handwriting, "OMNIGLOT", handwriting.OMNIGLOT._replace(url=server.url + address))
    outcome = cli("data", "omniglot")
    assert outcome.code == 1
    assert named in outcome.err and f"Save {server.url}{address} as {Path('chardata.mat').resolve()}" in outcome.err
    assert [path.suffix for path in Path().iterdir()] in ([], [".lock"])


def test_gits_file_ids_serve_as_checksums(server):
    server.files["/hello"] = b"hello\n"
    download = Download(f"{server.url}/hello", "git", "ce013625030ba8dba906f756967f9e9ca394464a")  # git hash-object
    assert download.to(Path("hello")).read_bytes() == b"hello\n"


@pytest.mark.parametrize(
    "name", ["MNIST/raw/{}-images-idx3-ubyte.gz", "mnist/{}-images-idx3-ubyte", "{}-images.idx3-ubyte"]
)
def test_mnist_in_every_layout(name):
    train, test = np.split(noise(25, 28, 28, 1), [20])
    for part, images in [("train", train), ("t10k", test)]:
        path, content = Path(name.format(part)), struct.pack(">4I", 2051, len(images), 28, 28) + images.tobytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert_holds(read_dataset("mnist", "."), train, test)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="t10k"):
        read_dataset("mnist", ".")


def test_omniglots_columns_are_column_major_images():
    train, test = np.split(noise(25, 28, 28, 1), [20])
    columns = [np.stack([image.flatten(order="F") for image in part], axis=1) / 255 for part in (train, test)]
    savemat("chardata.mat", dict(zip(["data", "testdata"], columns, strict=True)))
    assert_holds(read_dataset("omniglot", "."), train, test)


@pytest.mark.parametrize(
    ("name", "file", "seed", "held"), [("imagenet32", "imagenet32-train", 42, 5000), ("ffhq_256", "ffhq-256", 5, 7000)]
)
def test_vdvaes_arrays_stay_mapped_and_split_as_there(cli, name, file, seed, held):
    assert f"{file}.npy" in cli("data", name).refusal()
    pixels = noise(7100, 2, 2, 3)
    np.save(file, pixels)
    np.save("imagenet32-valid", pixels[:5])
    splits = read_dataset(name, ".")
    np.random.seed(seed)
    np.testing.assert_array_equal(splits.valid[:], pixels[np.random.permutation(7100)[-held:]])
    assert isinstance(splits.train.pixels, np.memmap) and len(splits.train) == 7100 - held
    assert len(splits.test) == (5 if name == "imagenet32" else held)


@pytest.mark.parametrize("folder", ["ffhq1024", "."])
def test_ffhq1024_reads_pictures_as_they_are_needed(folder):
    pictures = noise(4, 6, 6, 3)
    for number, picture in enumerate(pictures):
        path = Path(folder, "train" if number < 3 else "valid", "0", f"{number:05}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        iio.imwrite(path, picture)
    assert_holds(read_dataset("ffhq_1024", "."), pictures, pictures[3:])


@pytest.mark.parametrize(
    ("folder", "listing", "header", "line"),
    [
        ("img_align_celeba", "list_eval_partition.txt", "", "{} {}\n"),
        ("img_align_celeba/img_align_celeba", "list_eval_partition.csv", "image_id,partition\r\n", "{},{}\r\n"),
        ("zipped/img_align_celeba", "list_eval_partition.csv", "\ufeffCelebA\n\nImage;Part\n", '"{}";{}\n;\n'),
    ],
)
def test_celeba_in_every_layout_is_cropped_once(cli, folder, listing, header, line):
    assert "by hand" in cli("data", "celeba64").refusal()
    Path(folder).mkdir(parents=True)
    partitions, faces = {f"{number:06}.jpg": part for number, part in enumerate([0, 0, 1, 2, 2])}, []
    for name, picture in zip(partitions, noise(5, 218, 178, 3), strict=True):
        iio.imwrite(Path(folder, name), picture)
        with Image.open(Path(folder, name)) as face:
            faces.append(np.asarray(face.crop((15, 40, 163, 188)).resize((64, 64), Image.Resampling.BILINEAR)))
    if folder.startswith("zipped"):
        shutil.make_archive("img_align_celeba", "zip", "zipped")
    rows = header + "".join(line.format(*entry) for entry in partitions.items())
    Path(listing).write_text(rows + line.format("999999.jpg", 0), encoding="utf-8")
    assert "999999.jpg" in cli("data", "celeba64").err
    Path(listing).write_text(rows, encoding="utf-8")
    assert "2 train, 1 valid, 2 test" in cli("data", "celeba64").ok().out
    shutil.rmtree(folder)
    assert_holds(read_dataset("celeba64", "."), faces[:3], faces[3:])


def test_the_demos_three_splits_do_not_overlap():
    assert sorted(np.concatenate([images.rows for images in read_dataset("digits", ".")])) == list(range(1797))


def test_ranks_share_out_an_epoch_and_each_epoch_has_a_new_order():
    images, H = Images.of(np.arange(50, dtype=np.uint8).reshape(50, 1, 1, 1)), tiny_settings(n_batch=4)

    def seen(epoch, ranks):
        streams = [BatchStream(images, H, rank, ranks) for rank in range(ranks)]
        return [int(x) for at in range(0, 48, 4 * ranks) for stream in streams for x in stream.batch(epoch, at).flat]

    assert seen(0, 1) == seen(0, 3) != seen(1, 3)
    assert len(set(seen(0, 3))) == 48


def test_binarising_is_afresh_in_training_and_fixed_in_evaluation():
    images = Images.of(np.tile(np.uint8([0, 51, 255]), (1, 20000, 1))[..., None])
    H = tiny_settings(likelihood="bernoulli", n_batch=1)
    first, second = (BatchStream(images, H, 0, 1).batch(epoch, 0) for epoch in (0, 1))
    assert (first != second).any()
    assert list(first.mean((0, 1, 3)) / 255) == [0, pytest.approx(0.2, abs=0.01), 1]
    other_seed = tiny_settings(likelihood="bernoulli", seed=5)
    assert (evaluation_batch(images, np.arange(1), H) == evaluation_batch(images, np.arange(1), other_seed)).all()


def test_flips_mirror_about_half_of_the_training_images():
    images = Images.of(np.tile(np.uint8([1, 2]), (400, 2, 1))[..., None])
    batch = BatchStream(images, tiny_settings(flip=True, n_batch=400), 0, 1).batch(0, 0)
    assert 160 < (batch[:, 0, 0, 0] == 2).sum() < 240
