"""From the `gbn` command's choices to a job: its folder, its settings and its corpus."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scipy.sparse import csr_array

from vdvae_gamma.console import Console
from vdvae_gamma.data import counts
from vdvae_gamma.data.corpora import Corpus, Reader
from vdvae_gamma.errors import UserError
from vdvae_gamma.gbn.job import STATE, Job
from vdvae_gamma.gbn.settings import Settings
from vdvae_gamma.gbn.storage import read_archive, stored_settings
from vdvae_gamma.gbn.team import Team
from vdvae_gamma.runs import Run
from vdvae_gamma.workers import start_workers


@dataclass(frozen=True)
class Inputs:
    corpus: Path
    heldout: Path | None
    reader: Reader

    def read(self, link: str, scratch: Path | None, team: Team) -> tuple[Corpus, csr_array | None]:
        """With a `scratch` folder, the first rank writes the counts there and all ranks map them."""
        reader = replace(self.reader, link=link)

        def read_once() -> tuple[Corpus, csr_array | None]:
            corpus = reader.open(self.corpus)
            whole = counts.spill(corpus.counts, scratch) if scratch else counts.stack(corpus.counts)
            heldout = self.heldout and reader.bound_to(corpus.vocabulary).read(self.heldout).counts
            return corpus._replace(counts=whole), heldout

        corpus, heldout = team.from_first(read_once)
        return corpus._replace(counts=counts.mapped(scratch, corpus.counts)) if scratch else corpus, heldout


def fit_in_folder(
    asked: dict[str, Any], inputs: Inputs, out: Path, resume: bool, threads: int | None, team: Team
) -> dict[str, Any]:
    console = Console(team.rank == 0)
    with ExitStack() as cleanup:
        resuming = team.from_first(lambda: resume and (out / STATE).exists())
        holding = Run(out).locked if resuming else lambda: Run.created(out)
        folder = team.from_first(lambda: cleanup.enter_context(holding()).folder)
        stored = team.from_first(lambda: read_archive(folder / STATE, "chain")) if resuming else None
        settings = team.from_first(lambda: _settings(asked, stored[0] if stored else None, team))
        # In the run, since the system's temporary folder may be in memory.
        scratch = folder / ".corpus" if settings.batch_size else None
        if scratch and team.rank == 0:
            scratch.mkdir(exist_ok=True)
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        corpus, heldout = inputs.read(settings.link, scratch, team)
        job = Job(settings, corpus, heldout, team, console)
        fit = job.start(stored)
        stored = None  # Frees a whole state.

        (documents, words), tokens = corpus.counts.shape, round(corpus.counts.data.sum(dtype=float))
        unit = "steps" if settings.batch_size else "sweeps"
        console.say(f"corpus: {counts.describe(corpus.counts)}, {tokens:,} tokens")
        console.say(f"sampler: {settings.sampler}, {settings.link} link; {fit.total - fit.done:,} {unit} to go")
        console.say(f"run: {folder}" + f", since {out} holds a run, which is left alone" * (folder != out))
        with start_workers(threads or (1 if team.size > 1 else None)) as workers:
            seconds = job.run(fit, folder, workers)

    if finished := fit.done == fit.total:
        console.say(f"finished. To read it: vdvae-gamma topics {folder}")
    else:
        console.say(f"saved after {fit.done:,} {unit}. To go on, repeat the command with --resume --out {folder}")
    sizes = {"documents": documents, "words": words, "tokens": tokens}
    last = job.stages[-1] if finished else {"widths": fit.widths, "perplexity": None, "states": 0}
    return sizes | last | {"sweeps": fit.done, "seconds_per_sweep": seconds, "finished": finished, "run": str(folder)}


def _settings(asked: dict[str, Any], stored: dict[str, Any] | None, team: Team) -> Settings:
    """A resumed run keeps its own, and asking for others is refused by name."""
    settings = stored_settings(stored) if stored else Settings.choose(**asked)
    had = settings.choices()
    if changes := [f"--{name} {had[name]} (not {value})" for name, value in asked.items() if had[name] != value]:
        raise UserError(f"the run was started with {', '.join(changes)}, which cannot change")
    if team.size > 1 and not settings.batch_size:
        raise UserError("ranks share mini-batches: give --batch_size, or use --threads without mpiexec")
    return settings
