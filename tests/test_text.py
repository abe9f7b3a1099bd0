"""The Generalized GBN of a bag of words, on a corpus with planted topics."""

import io
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import RUN, assert_identical, execute, python, records, stored_tensors
from scipy import special, stats
from scipy.sparse import csr_array, save_npz

from vdvae_gamma import load
from vdvae_gamma.cli import main
from vdvae_gamma.data.collections import CORPORA
from vdvae_gamma.data.documents import Documents, read_text_data
from vdvae_gamma.hps import settings
from vdvae_gamma.models.bags import Bags
from vdvae_gamma.models.text import TextVAE
from vdvae_gamma.objectives.text import WordByWord

THEMES = ["cat dog fur paw pet", "bank cash debt loan tax", "rain snow storm sun wind", "ball goal match score team"]
SMALL = [
    "--hps",
    "text",
    "--widths",
    "8,4,2",
    "--width",
    "8",
    "--n_batch",
    "50",
    "--warm_sweeps",
    "40",
    "--device",
    "cpu",
]


def write_corpus(path, documents=200, seed=0):
    generator = np.random.default_rng(seed)
    path.write_text("".join(" ".join(generator.choice(THEMES[i % 4].split(), 30)) + "\n" for i in range(documents)))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    corpus = write_corpus(folder / "notes.txt")
    main(["train", *SMALL, "--dataset", str(corpus), "--num_steps", "60", "--save_dir", str(folder)])
    return folder / "test"


def test_sparse_products_and_their_gradients_equal_dense_ones():
    counts = torch.poisson(torch.full((5, 12), 0.4))
    counts[2], counts[:, 3] = 0, 0
    bags = Bags.of_padded(torch.from_numpy(Documents(csr_array(counts.numpy()))[np.arange(5)]), 12)
    theta, phi = torch.rand(5, 3, requires_grad=True), torch.rand(12, 3, requires_grad=True)
    sparse = bags.project(bags.counts / bags.rates(theta, phi[bags.words]), phi[bags.words])
    dense = counts / (theta @ phi.T) @ phi
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), [theta, phi]) for each in (sparse, dense)))


def test_the_objective_of_one_topic_is_the_exact_marginal(monkeypatch):
    """There the dealing is exact: the total is negative binomial, and the words are multinomial."""
    monkeypatch.setattr("vdvae_gamma.objectives.text._MOST_SHOWN", 1.0)
    model, counts, draws = TextVAE(settings("text", widths="1"), 3), np.array([3, 0, 2]), 40_000
    model.start_from(torch.tensor([[5.0], [2.0], [3.0]]), torch.tensor([2.0]), tokens_a_document=4)
    batch = torch.from_numpy(Documents(csr_array(counts[None]))[np.zeros(draws, int)])
    loss = WordByWord(model, 1, 1)(batch, (torch.arange(draws)[:, None] + 0.5) / draws)
    chances = special.softmax(model.log_topics[:, 0].double().numpy())
    exact = stats.nbinom(2, 0.5 / 1.5).logpmf(5) + stats.multinomial(5, chances).logpmf(counts)
    assert loss.value.item() == pytest.approx(-exact, abs=0.02)


def test_training_finds_the_topics_and_predicts_new_documents(cli, trained):
    assert 4.5 < cli("evaluate", trained, "--json").json()["perplexity"] < 5.6  # Five words a theme.
    result = cli("evaluate", trained, "--dataset", write_corpus(Path("new.txt"), 40, seed=1), "--json").json()
    assert result["split"] == "test" and result["draws"] == 10 and 4.5 < result["perplexity"] < 5.6
    lines = cli("topics", trained, "--words", 5).ok().out.splitlines()
    assert set(THEMES) <= {" ".join(sorted(line.split()[2:])) for line in lines}
    assert [line.partition(",")[0] for line in lines if "units" in line] == [
        f"layer {t}: {2 ** (4 - t)} units" for t in (1, 2, 3)
    ]
    cli("topics", trained, "--out", "tree.svg").ok()
    assert Path("tree.svg").stat().st_size and len(cli("topics", trained, "--imagine", 3).ok().out.splitlines()) == 3
    assert "nonlinear decoder" in cli("table", trained, "--only", "runs").ok().out


def test_codes_are_means_with_a_row_for_every_document(cli, trained):
    Path("new.txt").write_text("cat dog paw\nunknown words\nbank tax\nCat, dog; PAW\n")
    assert cli("encode", trained, "new.txt", "--json").json()["n"] == 4
    codes = np.load("codes.npz")
    for layer in (1, 2, 3):
        assert (codes[f"layer{layer}"] > 0).all()
        np.testing.assert_allclose(*codes[f"layer{layer}"][[0, 3]], rtol=1e-5)
    assert codes["layer1"][0].argmax() != codes["layer1"][2].argmax()


def test_a_loaded_model_names_units_as_topics_does_and_decodes_changed_codes(cli, trained):
    model = load(trained)
    codes = model.encode(["cat dog paw fur", "bank tax loan"])
    unit = codes[0][0].argmax()
    assert "cat" in cli("topics", trained, "--words", 5).ok().out.splitlines()[1 + unit]
    assert model.vocabulary[model.decode(codes)[0].argmax()] in THEMES[0]
    assert model.decode(codes[1:]).shape == (2, 20) and model.sample(3, temperature=1.5).shape == (3, 20)

    Path("in").mkdir()
    for name, text in {"b.txt": "cat tax rain goal", "a.txt": "cat dog paw fur", "c.txt": ""}.items():
        Path("in", name).write_text(text)
    cli("reconstruct", trained, "in", "--scale", f"1.{unit + 1}=0").ok()
    assert len(Path("reconstructions.txt").read_text().splitlines()) == 3
    cli("likelihood", trained, "in").ok()
    _, usual, odd, empty = (line.split(",") for line in Path("likelihoods.csv").read_text().splitlines())
    assert usual[0] == "a.txt" and float(usual[3]) < float(odd[3]) and empty[2:] == ["0", ""]
    cli("sample", trained, "--n", 2).ok()
    cli("report", trained).ok()
    assert len(Path("samples.txt").read_text().split()) == 24 and '"paw"' in Path("report.html").read_text()


def test_held_out_tokens_never_reach_the_encoder(cli, trained):
    """Words of another theme must be a surprise, however many there are."""
    data = read_text_data(settings("text", dataset=str(trained.parent / "notes.txt")))
    save_npz("same.npz", data.observed)
    save_npz("other.npz", 10 * data.observed[np.roll(np.arange(200), 1)])
    same, other = (cli("evaluate", trained, "--heldout", f"{name}.npz", "--json").json() for name in ("same", "other"))
    assert other["perplexity"] > 20 * same["perplexity"] and other["kl_nats"] == same["kl_nats"]
    save_npz("short.npz", data.observed[:5])
    assert "shape" in cli("evaluate", trained, "--heldout", "short.npz").refusal()


@pytest.mark.parametrize(
    "flags", ["--decoder linear", "--latent gaussian", "--posterior gamma", "--train_topics --warm_sweeps 0 --lr 0.1"]
)
def test_each_variant_learns(cli, flags):
    cli("train", *SMALL, "--dataset", write_corpus(Path("notes.txt")), "--num_steps", 60, *flags.split()).ok()
    assert records("eval_loss")[-1]["perplexity"] < 7


def test_a_run_resumes_with_its_words_and_without_a_second_warm_start(cli):
    train = "train", *SMALL, "--dataset", write_corpus(Path("notes.txt")), "--num_steps", 8, "--max_minutes", 1e6
    cli(*train, "--max_steps", 3).ok()
    assert "Gibbs" not in cli("train", "--resume", RUN).ok().out
    cli(*train, "--desc", "unbroken").ok()
    assert_identical(*(stored_tensors(RUN.parent / name / "latest-model.th") for name in ("test", "unbroken")))


def test_two_ranks_share_the_warm_start():
    corpus = write_corpus(Path("notes.txt"))
    execute(*python(2), "-m", "vdvae_gamma", "train", *SMALL, "--dataset", corpus, "--num_steps", 10).ok()
    assert all(record["ranks_agree"] for record in records("train_loss"))
    assert records("eval_loss")[-1]["perplexity"] < 7


def test_the_named_corpora_are_read_as_published():
    messages = {"test/a/3": "third", "train/b/2": "second\n\nmore", "train/a/1": "first \xe9"}
    with tarfile.open("20news-bydate.tar.gz", "w:gz") as archive:
        for name, text in messages.items():
            member, content = tarfile.TarInfo(f"20news-bydate-{name}"), f"From: x\n\n{text}".encode("latin-1")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    shutil.unpack_archive("20news-bydate.tar.gz", "unpacked", filter="data")
    for root in (Path(), Path("unpacked")):
        assert list(CORPORA["20news"](root)) == list(messages.values())[::-1]

    Path("r8-train-all-terms.txt").write_text("earn\tnet rose\n")
    Path("r8-test-all-terms.txt").write_text("acq\tfirm buys\n")
    Path("lyrl2004_tokens_test_pt0.dat").write_text(".I 9\n.W\nfirm\nbuy\n\n")
    Path("lyrl2004_tokens_train.dat").write_text(".I 1\n.W\nnet rose\n\n.I 2\n.W\n\n")
    assert [text.split() for text in CORPORA["r8"](Path())] == [["net", "rose"], ["firm", "buys"]]
    assert [text.split() for text in CORPORA["rcv1"](Path())] == [["net", "rose"], [], ["firm", "buy"]]


def test_a_missing_corpus_is_named(cli):
    assert "train.txt" in cli("train", "--hps", "r8").refusal()
    assert "lyrl2004" in cli("data", "rcv1").refusal()
    assert "nowhere.csv" in cli("train", "--hps", "text", "--dataset", "nowhere.csv").refusal()
