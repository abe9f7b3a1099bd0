"""Prints the speed table and writes it as JSON. docs/performance.md describes the rows."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from bench import Bench
from rows import ROWS, Line

from vdvae_gamma.errors import UserError, explain
from vdvae_gamma.files import replacing

DEFAULT_ROWS = {"cuda": "start,batch16,gaussian", "cpu": "batch16,width64,help,data"}


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a checkout of openai/vdvae; else our eager fp32 Gaussian path")
    parser.add_argument("--rows", default=DEFAULT_ROWS[device], help=f"any of {', '.join(ROWS)} [%(default)s]")
    parser.add_argument("--data_root", default="./", help="where CIFAR-10 is, or is to be downloaded")
    parser.add_argument("--steps", type=int, help="steps to time [100 on a GPU, 3 to 20 on a CPU]")
    parser.add_argument("--out", type=Path, default=Path("speed.json"), help="[%(default)s]")
    args = parser.parse_args()
    names = args.rows.split(",")
    if unknown := set(names) - ROWS.keys():
        raise UserError(f"no row is called {min(unknown)!r}; there are {', '.join(ROWS)}")
    if args.peer and not (args.peer / "train_helpers.py").exists():
        raise UserError(f"{args.peer} is not a checkout of openai/vdvae")

    results: dict[str, Any] = {
        "hardware": torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads",
        "torch": torch.__version__,
        "baseline": "OpenAI's VDVAE" if args.peer else "our eager fp32 Gaussian path",
    }
    print(", ".join(f"{key}: {value}" for key, value in results.items()))
    print("\n| | ours | other | ratio | the other is |\n|---|---:|---:|---:|---|", flush=True)
    results |= {"lines": [], "failed": {}}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), device, args.peer and args.peer.resolve(), args.steps)
        bench.lay_out_images(args.data_root)
        for name in names:
            try:
                for line in ROWS[name](bench):
                    results["lines"].append({"row": name, **line._asdict()})
                    print(markdown(line), flush=True)
            except UserError as error:  # The other rows are still worth having.
                results["failed"][name] = str(error)
                print(f"| {name} failed: {error} | | | | |", flush=True)
            with replacing(args.out) as path:
                path.write_text(json.dumps(results, indent=1))
    sys.exit(1 if results["failed"] else 0)


def markdown(line: Line) -> str:
    if line.other is None:
        return f"| {line.what} | {line.ours:.4g} | | | |"
    return f"| {line.what} | {line.ours:.4g} | {line.other:.4g} | {line.ours / line.other:.2f} | {line.against} |"


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        sys.exit(explain(error))
