"""One way to start, advance and report on either kind of fit."""

import time

from scipy.sparse import csr_array

from vdvae_gamma.console import Console, duration
from vdvae_gamma.errors import UserError
from vdvae_gamma.gbn.gibbs import GibbsFit
from vdvae_gamma.gbn.minibatch import MiniBatchFit
from vdvae_gamma.gbn.network import Arrays, Outcome
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.gbn.team import Team
from vdvae_gamma.workers import Workers

MAX_GIBBS_TOKENS = MAX_WEIGHTS = 2**31 - 1  # Counts take four bytes.

Fit = GibbsFit | MiniBatchFit


def start_fit(
    settings: Settings,
    data: csr_array,
    heldout: csr_array | None,
    stored: Arrays | None = None,
    team: Team | None = None,
) -> Fit:
    if not data.nnz:
        raise UserError("every document is empty")
    if heldout is not None:
        check_heldout(data, heldout, settings.link)
    if max(a * b for a, b in zip((data.shape[1], *settings.widths), settings.widths, strict=False)) > MAX_WEIGHTS:
        raise UserError(f"a layer may have {MAX_WEIGHTS:,} weights: use fewer words or units")
    if settings.batch_size:
        return MiniBatchFit(settings, data, heldout, stored, team or Team())
    if data.data.sum(dtype=float) > MAX_GIBBS_TOKENS:
        raise UserError(f"Gibbs sampling takes up to {MAX_GIBBS_TOKENS:,} tokens: set a batch_size")
    return GibbsFit(settings, data, heldout, stored)


def check_heldout(observed: csr_array, heldout: csr_array, link: str) -> None:
    if link != "poisson":
        raise UserError(f"perplexity is defined for counts, and not for the {link} link")
    if heldout.shape != observed.shape:
        raise UserError(f"the held-out counts have shape {heldout.shape}, and the observed ones {observed.shape}")
    if not heldout.nnz:
        raise UserError("there are no held-out tokens")


class Pace:
    """Advances a fit, times it, and shows the time left. The first sweep may compile, so it does not count."""

    def __init__(self, fit: Fit, workers: Workers, console: Console) -> None:
        self.fit, self.workers, self.console = fit, workers, console
        self.unit = "sweep" if isinstance(fit, GibbsFit) else "step"
        self._first, self._seconds = fit.done + 1, 0.0

    def advance(self) -> Outcome | None:
        fit, started = self.fit, time.perf_counter()
        outcome = fit.advance(self.workers)
        self._seconds = time.perf_counter() - started + (self._seconds if fit.done > self._first + 1 else 0)
        if self.console.wants_progress():
            left, widths = duration(self.seconds_per_sweep * (fit.total - fit.done)), "-".join(map(str, fit.widths))
            self.console.progress(
                fit.done, fit.total, f"{self.unit} {fit.done:,}/{fit.total:,}, widths {widths}, {left} left"
            )
        return outcome

    @property
    def seconds_per_sweep(self) -> float:
        return self._seconds / max(1, self.fit.done - self._first)
