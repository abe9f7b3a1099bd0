"""Write one HTML page about runs, finished or in progress."""

import argparse
from pathlib import Path

from vdvae_gamma.cli.using import prepare_out
from vdvae_gamma.files import replacing
from vdvae_gamma.project import Project
from vdvae_gamma.runs import find_runs, read_log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="runs of train or gbn, or folders of runs")
    parser.add_argument("--out", type=Path, default=Path("report.html"), help="[report.html]")
    parser.add_argument("--tensorboard", action="store_true", help="also write each run's curves as event files in it")


def run(args: argparse.Namespace, project: Project) -> None:
    from vdvae_gamma.report.curves import standing
    from vdvae_gamma.report.events import event_writer
    from vdvae_gamma.report.page import page

    folders = find_runs(args.runs, markers=("run.json", "network.npz"))
    events = event_writer() if args.tensorboard else None
    prepare_out(args, ".html")
    with replacing(args.out) as path:
        path.write_text(page(folders), encoding="utf-8")
    print(f"wrote {args.out}")
    for folder in folders:
        if events and (folder / "log.jsonl").exists():
            write = events(folder, 0)
            for record in standing(read_log(folder / "log.jsonl")):
                write(record)
            print(f"wrote {folder / 'tensorboard'}")
