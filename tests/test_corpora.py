"""One small corpus, in every form that users keep one in."""

import gzip
import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

from vdvae_gamma.data import counts, matrices
from vdvae_gamma.data.corpora import Reader
from vdvae_gamma.errors import UserError

WORDS = ["café", "cat", "dog"]
COUNTS = np.array([[1, 2, 0], [0, 0, 0], [1, 1, 1], [0, 0, 3], [0, 0, 0]])
TEXTS = ["The cat, Cat; café", "", "dog cat CAFÉ once", "dog dog dog", ""]
QUOTED = [f'{number},"{text}"' for number, text in enumerate(TEXTS)]
DOCWORD = "5\n3\n6\n1 1 1\n1 2 2\n3 3 1\n3 1 1\n3 2 1\n4 3 3\n"
LDAC = "2 1:2 0:1\n0\n3 0:1 1:1 2:1\n1 2:3\n0\n"


def read(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Reader(**options).read(Path(name))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("lines.txt", "\n".join(TEXTS) + "\n", {}),
        ("WINDOWS.TXT", "\ufeff" + "\r\n".join(TEXTS) + "\r\n", {}),
        ("old.txt", ("\n".join(TEXTS) + "\n").encode("cp1252"), {"encoding": "cp1252"}),
        ("decomposed.txt", unicodedata.normalize("NFD", "\n".join(TEXTS) + "\n"), {}),
        ("lines.txt.gz", gzip.compress(("\n".join(TEXTS) + "\n").encode(), mtime=0), {}),
        ("labelled.txt", "".join(f"dog\t{text}\n" for text in TEXTS), {}),
        ("clean.csv", "\n".join(["id,text", *QUOTED]), {}),
        (
            "excel.CSV",
            "\ufeffMy notes;\r\n;\r\nId; Text \r\n" + "\r\n;\r\n".join(q.replace(",", ";", 1) for q in QUOTED),
            {},
        ),
        ("hint.csv", "sep=;\r\nid;text;;\r\n" + "".join(q.replace(",", ";", 1) + ";;\r\n" for q in QUOTED), {}),
        ("macintosh.csv", "\r".join(["id,text", *QUOTED]), {}),
        ("unicode.tsv", "".join(f"1\t{t}\r\n" for t in ["text", *TEXTS]).encode("utf-16"), {"encoding": "utf-16"}),
        ("tabs.tsv", "n\tNote\n" + "\n".join(f"1\t{text}" for text in TEXTS), {"column": "note"}),
        ("broken lines.csv", "\n".join(["id,body", *(q.replace(" ", "\n") for q in QUOTED)]), {}),
        ("records.jsonl", "\n\n".join(json.dumps({"id": 1, "Text": text or None}) for text in TEXTS), {}),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_text_gives_the_same_counts(name, content, options):
    corpus = read(name, content, **options)
    assert corpus.vocabulary == WORDS and (corpus.counts.toarray() == COUNTS).all()


def test_words_keep_their_combining_marks():
    words = ["كِتَاب", "हिन्दी", "தமிழ்"]
    corpus = read("a.txt", f"{', '.join(words)}। x 42 mp3\n" * 2)
    assert corpus.vocabulary == words and (corpus.counts.toarray() == 1).all()
    assert read("b.txt", "résumé", vocabulary=[unicodedata.normalize("NFD", "Résumé")]).counts.sum() == 1


def test_text_is_never_matched_to_the_columns_of_a_bare_matrix(cli):
    np.save("counts.npy", COUNTS)
    Path("texts.txt").write_text("\n".join(TEXTS) + "\n", "utf-8")  # It too has five documents and three words.
    gbn = "gbn", "counts.npy", "--widths", 2, "--sweeps", 2
    assert "5 documents (2 empty), 3 words" in cli(*gbn).ok().out
    assert "without --vocab" in cli(*gbn, "--heldout", "texts.txt").refusal()
    assert "without --vocab" in cli("topics", "saved_models/gbn", "--corpus", "texts.txt").refusal()

    np.save("many.npy", np.tile(COUNTS, (20, 1)))
    train = "train", "--hps", "text", "--widths", 2, "--warm_sweeps", 2, "--max_steps", 1, "--device", "cpu"
    cli(*train, "--dataset", "many.npy").ok()
    weights = "saved_models/test/latest-model.th"
    assert "without --vocab" in cli(*train, "--dataset", "texts.txt", "--restore_path", weights).refusal()
    assert "without --vocab" in cli("evaluate", weights, "--dataset", "texts.txt").refusal()


def test_a_folder_is_read_in_sorted_order_without_its_system_files():
    for name, text in {
        **{f"{n // 2}/{n}": text for n, text in enumerate(TEXTS)},
        ".DS_Store": "cat",
        "0/Thumbs.db": "cat",
    }.items():
        Path("texts", name).parent.mkdir(parents=True, exist_ok=True)
        Path("texts", name).write_text(text, "utf-8")
    assert (read("texts").counts.toarray() == COUNTS).all()
    assert read("texts", vocabulary=["The", "dog"]).counts.sum(0).tolist() == [1, 4]


def test_matrices_give_the_same_counts_in_memory_and_on_disk(monkeypatch):
    monkeypatch.setattr(matrices, "_ENTRIES_A_CHUNK", 3)
    monkeypatch.setattr(matrices, "_LINES_A_CHUNK", 2)
    np.save("dense.npy", COUNTS)
    sparse.save_npz("sparse.npz", sparse.csc_matrix(COUNTS))
    io.mmwrite("market.mtx", sparse.coo_matrix(COUNTS))
    io.savemat("matlab.mat", {"X": sparse.csc_matrix(COUNTS.T.astype(float)), "labels": np.arange(5)})
    Path("docword.kos.txt.gz").write_bytes(gzip.compress(DOCWORD.encode()))
    Path("ap.dat").write_bytes(LDAC.replace("\n", "\r\n\r\n").encode())
    for name in ("dense.npy", "sparse.npz", "market.mtx", "matlab.mat", "docword.kos.txt.gz", "ap.dat"):
        reader = Reader(vocabulary=WORDS if name == "matlab.mat" else None)
        on_disk = counts.mapped(Path(), counts.spill(reader.open(Path(name)).counts, Path()))
        assert (on_disk.toarray() == COUNTS).all() and (reader.read(Path(name)).counts.toarray() == COUNTS).all()
        assert not on_disk.data.flags.writeable and not on_disk.indices.flags.writeable  # Still the files.
    assert (read("dense.npy", link="binary").counts.toarray() == (COUNTS > 0)).all()
    with pytest.raises(UserError, match="--documents_in"):
        read("matlab.mat")
    with pytest.raises(UserError, match="3 columns, and the vocabulary 2"):
        read("sparse.npz", vocabulary=WORDS[:2])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "café".encode("utf-16"), "--encoding"),
        ("a.txt", "cat dog".encode("utf-16-le"), "UTF-16"),
        ("a.csv", "text\ncafé".encode("cp1252"), "--encoding"),
        ("a.XLSX", "PK", "save it as CSV"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n9 9 99999999999\n", "may have"),
        ("a.txt", "", "no word"),
        ("a.csv", "id,note\n1,cat", "--column"),
        ("a.csv", "id,text\n1,cat, dog", "line 2"),
        ("a.csv", 'id,text\n1,"cat\n2,dog', "a table"),
        ("a.jsonl", '{"text": "cat"}\n{"text', "line 2"),
        ("a.jsonl", '{"text": "cat"}\n{"other": "dog"}', "line 2"),
        ("docword.txt", DOCWORD[:-6], "cut short"),
        ("docword.txt", DOCWORD.replace("4 3 3", "4 9 3"), "docword.txt"),
        ("docword.txt", DOCWORD.replace("5\n", "5000000000000\n"), "may have"),
        ("a.ldac", "2 0:1\n", "as many entries"),
        ("a.ldac", "1 0:0.5\n", "not a count"),
        ("a.npz", "<html>", "a.npz"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(name, content)


def test_an_index_outside_the_matrix_never_reaches_a_kernel():
    np.savez("a.npz", format="csr", shape=(1, 2), data=[1], indices=[99], indptr=[0, 1])
    with pytest.raises(UserError, match=r"a\.npz"):
        read("a.npz")
