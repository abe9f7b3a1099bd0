"""The paper's three corpora as their sources publish them, each with its training and test documents pooled."""

import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from vdvae_gamma.data import texts
from vdvae_gamma.data.download import Download
from vdvae_gamma.errors import UserError, reading

NEWSGROUPS = Download(  # scikit-learn's address and checksum. Its own cache is a pickle, so it is not read.
    "https://ndownloader.figshare.com/files/5975967",
    "sha256",
    "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
)


def newsgroups(root: Path) -> Iterator[str]:
    """The messages without their headers: training before test, and then in the order of their names."""
    folders = [root / f"20news-bydate-{part}" for part in ("train", "test")]
    if all(folder.is_dir() for folder in folders):
        messages = [text for folder in folders for text in texts.from_folder(folder, "latin-1")]
    else:
        path = NEWSGROUPS.to(root / "20news-bydate.tar.gz")
        with reading(path, "the 20 Newsgroups archive"), tarfile.open(path, "r|*") as archive:
            found = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
        order = sorted(found, key=lambda name: ("-test/" in name, Path(name)))
        messages = [found[name].decode("latin-1") for name in order]
    return (message.partition("\n\n")[2] for message in messages)


def r8(root: Path) -> Iterator[str]:
    for part in ("train", "test"):
        paths = _find(root, "r8", f"r8-{part}-all-terms.txt") or _find(root, "r8", f"{part}.txt")
        if not paths:
            raise UserError(f"R8 needs {part}.txt, with lines of label<TAB>text, in {root / 'r8'}: see --data_root")
        yield from texts.from_lines(paths[0], "latin-1")


def rcv1(root: Path) -> Iterator[str]:
    """Lewis et al.'s stems: a line `.I id`, a line `.W`, and then the document's."""
    paths = {path.name.removesuffix(".gz"): path for path in _find(root, "rcv1", "lyrl2004_tokens_*.dat*")}
    if not paths:
        raise UserError(f"RCV1 needs Lewis et al.'s lyrl2004_tokens_*.dat files in {root / 'rcv1'}: see --data_root")
    for name in sorted(paths, key=lambda name: ("train" not in name, name)):
        document: list[str] | None = None
        for line in texts.lines(paths[name], "latin-1"):
            if line.startswith(".I"):
                yield from [] if document is None else ["".join(document)]
                document = []
            elif document is not None and not line.startswith(".W"):
                document.append(line)
        if document is None:
            raise UserError(f"{paths[name]} has no line that starts with .I")
        yield "".join(document)


def _find(root: Path, folder: str, pattern: str) -> list[Path]:
    return sorted((root / folder).glob(pattern)) or sorted(root.glob(pattern))


CORPORA: dict[str, Callable[[Path], Iterator[str]]] = {
    "20news": newsgroups,
    "demo": lambda root: texts.docstrings(),
    "r8": r8,
    "rcv1": rcv1,
}
