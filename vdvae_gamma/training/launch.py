"""Train in the right folder, and tell the user how to go on from wherever it ends."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from vdvae_gamma.console import Console
from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Hyperparams, Request, flag_words
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.runs import Run
from vdvae_gamma.training.fitting import fitted_to_pictures
from vdvae_gamma.training.folders import Place, find_place
from vdvae_gamma.training.job import Job
from vdvae_gamma.training.loop import MOST_SKIPS_IN_A_ROW, Diverged
from vdvae_gamma.training.origin import Origin


def train(request: Request, resume: str | None, project: Project, ranks: Ranks, program: list[str]) -> dict[str, Any]:
    """`program` is the command line up to the flags, for the commands that this prints."""

    def command(folder: Path, **changes: Any) -> str:
        kept = {name: request.flags[name] for name in ("device", "port") if name in request.flags}
        return shlex.join([*program, "--resume", str(folder), *flag_words(kept | changes)])

    with ExitStack() as cleanup:
        place: Place = ranks.from_first(lambda: find_place(request, resume))
        run = None
        if ranks.leads and place.in_place:
            run = cleanup.enter_context(Run(place.folder).locked())
        if place.checkpoint:
            origin = Origin.resuming(place.checkpoint, request)
        else:
            origin = Origin.restoring(request, ranks.from_first(lambda: ranks.device.type))
            if request.get("fit_to_data") and not origin.weights:
                origin = Origin(ranks.from_first(lambda: fitted_to_pictures(request, ranks, Console().say)))
        job = Job(origin, project, ranks)
        del origin  # It holds a whole checkpoint.
        ranks.any(False)  # Every rank has read its files and found nothing wrong.
        if ranks.leads and run is None:
            run = cleanup.enter_context(Run.created(place.folder))
        folder = ranks.from_first(lambda: run.folder if run else place.folder)
        if folder != place.folder:
            job.console.say(f"{place.folder} holds a run, which is left alone. To resume it: {command(place.folder)}")
        try:
            job.train(run, folder, place.in_place)
        except Diverged as diverged:
            raise UserError(_advice(diverged, job.H, lambda **changes: command(folder, **changes))) from None

    finished = job.schedule.finished(job.at) and not job.schedule.validates(job.at)
    if finished:
        job.console.say(f"finished at step {job.at.step:,}; the checkpoints and samples are in {folder}")
    else:
        job.console.say(f"saved at step {job.at.step:,}. To go on: {command(folder)}")
    skipped = job.at.step - job.at.updates
    return {"step": job.at.step, "epoch": job.at.epoch, "skipped": skipped, "finished": finished, "run": str(folder)}


def _advice(diverged: Diverged, H: Hyperparams, command: Callable[..., str]) -> str:
    """An exact resume would replay the failure, so the command lowers the rate."""
    changes: dict[str, Any] = {"lr": float(f"{H.lr / 10:.6g}")}
    changes |= {name: getattr(H, name) for name in ("max_steps", "max_minutes") if getattr(H, name)}
    cause = f"the loss or gradient was not finite, which no --skip_threshold ({H.skip_threshold:g}) lets through"
    if diverged.largest_norm:
        cause = f"gradient norms reach {diverged.largest_norm:.3g}, and --skip_threshold is {H.skip_threshold:g}"
        if not diverged.moved:  # The weights are the checkpoint's own, so no rate can bring the norm down.
            changes["skip_threshold"] = max(Hyperparams.skip_threshold, float(f"{2 * diverged.largest_norm:.2g}"))
    return (
        f"stopped at step {diverged.step:,} after {MOST_SKIPS_IN_A_ROW} skipped updates in a row: {cause}. "
        f"To go on from the last healthy checkpoint (step {diverged.healthy.step:,}): {command(**changes)}"
    )
