"""A log's curves as TensorBoard's event files."""

import weakref
from collections.abc import Callable
from pathlib import Path

from vdvae_gamma.errors import UserError
from vdvae_gamma.report.curves import Record, points


def event_writer() -> Callable[[Path, int], Callable[[Record], None]]:
    """Refuses at once without the extra. The result takes a run's folder and the step that its records follow."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError("--tensorboard needs its extra: pip install -e '.[tensorboard]'") from error

    def start(folder: Path, step: int) -> Callable[[Record], None]:
        writer = SummaryWriter(folder / "tensorboard", purge_step=step + 1)

        def write(record: Record) -> None:
            for title, value in points(record).items():
                tagged = (
                    {f"{title}/{n:02}": x for n, x in enumerate(value, 1)} if type(value) is list else {title: value}
                )
                for tag, number in tagged.items():
                    writer.add_scalar(tag, float("nan") if number is None else number, record["step"])
            writer.flush()

        weakref.finalize(write, writer.close)
        return write

    return start
