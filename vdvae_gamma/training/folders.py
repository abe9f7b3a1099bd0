"""Which folder a job writes to, and which checkpoint it continues. An earlier run is never harmed."""

from pathlib import Path
from typing import NamedTuple

from vdvae_gamma.errors import UserError
from vdvae_gamma.hps import Request
from vdvae_gamma.runs import Run, folder_for


class Place(NamedTuple):
    folder: Path
    checkpoint: Path | None = None
    in_place: bool = False  # Otherwise a folder that is taken gives way to a numbered sibling.


def find_place(request: Request, resume: str | None) -> Place:
    """`resume` is None for a new run, "" for the run that `--save_dir` and `--desc` name, or a path."""
    asked = folder_for(request)
    if resume is None:
        return Place(asked)
    source = Path(resume).expanduser() if resume else asked
    if resume and not source.exists():
        raise UserError(f"there is no run or checkpoint at {source}")
    run = Run(source.parent if source.is_file() else source)
    checkpoint = source if source.is_file() else run.resume_point()
    if checkpoint is None and (other := next(run.folder.glob("[!.]*.th"), None)):  # Not a first save that was cut off.
        raise UserError(f"{source} has no latest-model.th: name a checkpoint, as in --resume {other}")
    if checkpoint is None and resume and not run.is_ours():
        raise UserError(f"{source} holds no run")
    elsewhere = request.flags.keys() & {"save_dir", "desc"} and asked.resolve() != run.folder.resolve()
    if elsewhere or (source.is_file() and not run.is_ours()):
        return Place(asked, checkpoint)
    # Going on from an earlier checkpoint would overwrite the later ones, so that branches off.
    return Place(run.folder, checkpoint, in_place=checkpoint == run.resume_point())
