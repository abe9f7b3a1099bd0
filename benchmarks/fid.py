"""Times `vdvae-gamma fid` against torch-fidelity on the same two folders of pictures, with the same weights."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs=2, metavar="FOLDER")
    parser.add_argument("--weights", required=True, help="a file for torch-fidelity's Inception that you trust")
    args = parser.parse_args()
    first, second = args.folders
    ours = ["vdvae_gamma", "fid", first, "--against", second, "--weights", args.weights]
    theirs = ["torch_fidelity.fidelity", "--fid", "--input1", first, "--input2", second, "--silent", "--no-cache"]
    theirs += ["--feature-extractor-weights-path", args.weights, "--gpu=0" if torch.cuda.is_available() else "--cpu"]
    (our_seconds, our_result), (their_seconds, their_result) = map(timed, (ours, theirs))
    print(f"ours: {our_result['fid']:.4f} in {our_seconds:.1f} s")
    print(f"torch-fidelity: {their_result['frechet_inception_distance']:.4f} in {their_seconds:.1f} s")
    print(f"ratio: {their_seconds / our_seconds:.2f}")


def timed(words: list[str]) -> tuple[float, dict]:
    """The whole command, with nothing cached."""
    with tempfile.TemporaryDirectory() as cache:
        started, command = time.perf_counter(), [sys.executable, "-m", *words, "--json"]
        output = subprocess.check_output(command, env=os.environ | {"TORCH_HOME": cache}, text=True)
        return time.perf_counter() - started, json.loads(output[output.index("{") :])


if __name__ == "__main__":
    main()
