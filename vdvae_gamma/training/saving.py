"""Which checkpoints a run keeps. Every rank follows along, and only the first writes."""

import math
from dataclasses import replace
from typing import Any

from vdvae_gamma.checkpoints import Checkpoint, Progress
from vdvae_gamma.runs import Run
from vdvae_gamma.training.state import TrainingState, for_storage

_SOUND_NORM_RATIO = 10


class Saver:
    """`latest` always moves on. The last one known to be healthy stays behind it, as `healthy`."""

    def __init__(self, run: Run | None, state: TrainingState, blank: Checkpoint, latest: Progress | None) -> None:
        self.run, self.state, self.blank, self.latest = run, state, blank, latest
        self._has_saved = False  # The first save is never left out: it stores any changed settings.
        best = run.shared("best") if run else None
        # From the file and not from `latest`, which a kill may have left older.
        self._best = Checkpoint.load(best).validation if best and best.exists() else None

    def save(self, at: Progress, archive: bool = False) -> None:
        if self.run and (at != self.latest or archive or not self._has_saved):
            checkpoint = self._checkpoint(at)
            moved_on = self.latest is not None and at.step > self.latest.step
            self._write("latest", checkpoint, keep_old=moved_on and self._latest_is_healthy(at))
            if archive:
                self._write(f"iter-{at.step}", checkpoint)
        self.latest, self._has_saved = replace(at), True

    def save_if_best(self, at: Progress, result: dict[str, Any], criterion: str) -> bool:
        best = self._best[criterion] if self._best and self._best["n"] == result["n"] else math.inf
        if not result[criterion] < best:
            return False
        self._best = {criterion: result[criterion], "n": result["n"]}
        if self.run:
            self._write("best", replace(self._checkpoint(at), validation=self._best))
        return True

    def fall_back(self, at: Progress) -> Progress:
        """After a divergence, make the last healthy checkpoint the latest again, and say where that is."""
        assert self.run and self.latest
        healthy = self.run.checkpoint("healthy")
        if self._latest_is_healthy(at) or not healthy.exists():
            return self.latest
        checkpoint = Checkpoint.load(healthy)
        self._write("latest", checkpoint)
        assert checkpoint.progress
        return checkpoint.progress

    def expected_bytes(self, archives: int) -> int:
        """A checkpoint holds four numbers a parameter, and the file to share one more."""
        return self.state.weights.nbytes * (5 * (2 + archives) + 4)

    def _latest_is_healthy(self, now: Progress) -> bool:
        """Its own last update may have been the ruinous one, so judge by what came after it."""
        if self.latest is None or self.latest.skips_in_a_row:
            return False
        return now.updates > self.latest.updates or now.grad_norm < _SOUND_NORM_RATIO * self.latest.grad_norm

    def _checkpoint(self, at: Progress) -> Checkpoint:
        return replace(
            self.blank,
            progress=replace(at),
            ema=for_storage(self.state.ema_model.state_dict()),
            model=for_storage(self.state.model.state_dict()),
            adam=self.state.adam_state(),
        )

    def _write(self, name: str, checkpoint: Checkpoint, keep_old: bool = False) -> None:
        assert self.run
        checkpoint.save(self.run.checkpoint(name), self.run.checkpoint("healthy") if keep_old else None)
        checkpoint.shareable().save(self.run.shared(name))
