"""A fit in a run folder: saved as it goes, stopped by a signal, and resumed exactly."""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scipy.sparse import csr_array

from vdvae_gamma.console import Console
from vdvae_gamma.data.corpora import Corpus
from vdvae_gamma.errors import UserError
from vdvae_gamma.gbn.fitting import Fit, Pace, start_fit
from vdvae_gamma.gbn.network import Arrays, Outcome
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.gbn.storage import StoredNetwork, write_archive
from vdvae_gamma.gbn.team import Team
from vdvae_gamma.signals import noting_signals
from vdvae_gamma.workers import Workers

SECONDS_BETWEEN_SAVES = 120
STATE = "state.npz"


@dataclass
class Job:
    settings: Settings
    corpus: Corpus
    heldout: csr_array | None
    team: Team
    console: Console
    stages: list[dict[str, Any]] = field(default_factory=list)  # What each finished stage measured.

    def start(self, stored: tuple[dict[str, Any], Arrays] | None) -> Fit:
        self._digest = self.team.from_first(lambda: _digest(self.corpus.vocabulary, self.corpus.counts, self.heldout))
        facts, arrays = stored or ({"data": self._digest, "stages": []}, None)
        if facts["data"] != self._digest:
            raise UserError("the run was started on another corpus, vocabulary or held-out file")
        self.stages = facts["stages"]
        return start_fit(self.settings, self.corpus.counts, self.heldout, arrays, self.team)

    def run(self, fit: Fit, folder: Path, workers: Workers) -> float:
        """Go on to the end or to a signal, and give the seconds a sweep."""
        pace, last_save, stopping = Pace(fit, workers, self.console), time.monotonic(), False
        signals: list[int] = []
        with noting_signals(signals):
            while fit.done < fit.total and not stopping:
                outcome = pace.advance()
                wishes = self.team.gather((bool(signals), time.monotonic() - last_save > SECONDS_BETWEEN_SAVES))
                stopping, due = map(any, zip(*wishes, strict=True))
                if outcome:
                    self._finish_stage(outcome, folder)
                if outcome or stopping or due:
                    facts = {"settings": vars(self.settings), "data": self._digest, "stages": self.stages}
                    self.team.from_first(lambda: write_archive(folder / STATE, "chain", facts, fit.state()))  # noqa: B023
                    last_save = time.monotonic()
        self.console.close()
        return pace.seconds_per_sweep

    def _finish_stage(self, outcome: Outcome, folder: Path) -> None:
        network, perplexity, states = outcome
        stored = StoredNetwork(network, self.settings, self.corpus.vocabulary, self.corpus.image_shape)
        for name in ["network.npz"] + [f"network-{len(network.phi)}.npz"] * bool(self.settings.depth):
            self.team.from_first(lambda: stored.save(folder / name))  # noqa: B023
        self.stages.append({"widths": network.widths, "perplexity": perplexity, "states": states})
        score = f": held-out perplexity {perplexity:.1f}, from the mean of {states} states" if perplexity else ""
        self.console.say(f"widths {'-'.join(map(str, network.widths))}{score}")


def _digest(vocabulary: list[str] | None, *matrices: csr_array | None) -> str:
    digest = hashlib.sha256(repr(vocabulary).encode())
    for matrix in matrices:
        if matrix is not None:
            digest.update(repr(matrix.shape).encode())
            for array in (matrix.indptr, matrix.indices, matrix.data):
                digest.update(array)
    return digest.hexdigest()
