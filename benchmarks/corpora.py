"""The count matrices of the topic benchmarks, from a folder laid out as docs/topic-results.md says."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, load_npz

from vdvae_gamma.data.counts import as_counts
from vdvae_gamma.metrics.perplexity import split_tokens


@dataclass(frozen=True)
class Corpora:
    folder: Path

    def counts(self, name: str, part: str) -> csr_array:
        """`20news_33420` is `20news_bydate` without stop words and those seen under five times, as in the slides."""
        if name != "20news_33420":
            return as_counts(load_npz(self.folder / name / f"{part}.npz"), "poisson")
        whole = {each: self.counts("20news_bydate", each) for each in ("train", "test")}
        words, stop_words = (self.lines("20news_bydate", each) for each in ("vocab", "stopwords"))
        kept = (sum(each.sum(0) for each in whole.values()) >= 5) & ~np.isin(words, stop_words)
        return as_counts(whole[part][:, kept], "poisson")

    def split(self, name: str) -> tuple[csr_array, csr_array]:
        """Observed and held-out tokens. The large vocabulary has no stored split, so one is made here."""
        if name == "20news_33420":
            return split_tokens(self.counts(name, "train"), np.random.default_rng(0))
        return self.counts(name, "observed"), self.counts(name, "heldout")

    def labels(self, name: str, part: str) -> np.ndarray:
        return np.array(self.lines(name.replace("33420", "bydate"), f"{part}_labels"), int)

    def lines(self, name: str, stem: str) -> list[str]:
        return (self.folder / name / f"{stem}.txt").read_text().splitlines()
