import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch

from vdvae_gamma.hps import Request, flag_words, settings
from vdvae_gamma.models.hierarchy import VAE
from vdvae_gamma.project import Project
from vdvae_gamma.ranks import Ranks
from vdvae_gamma.runs import read_log
from vdvae_gamma.training.job import Job
from vdvae_gamma.training.origin import Origin

ROOT = Path(__file__).parent.parent
RUN = Path("saved_models/test")
TINY = {
    "enc_blocks": "8d4,2",
    "dec_blocks": "2,8m2",
    "width": 8,
    "n_batch": 8,
    "lr": 1e-3,
    "num_images_visualize": 2,
    "num_temperatures_visualize": 1,
    "device": "cpu",
}
TINY_FLAGS = ["--hps", "demo", *flag_words(TINY)]
TRAIN = ["train", *TINY_FLAGS]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self

    def json(self):
        return json.loads(self.ok().out.splitlines()[-1])

    def refusal(self):
        """The one line of a failed command."""
        assert self.code != 0, self.out
        (line,) = self.err.splitlines()
        return line


def tiny_settings(presets="demo", **changes):
    return settings(presets, **TINY | changes)


def shaken_model(presets="demo", **changes):
    """A small model in which no weight is still zero."""
    model = VAE(tiny_settings(presets, **changes))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def random_pixels(H, n):
    return torch.randint(256, (n, *H.image_shape), dtype=torch.uint8)


def prepared_job(ranks=None, say=print, **changes):
    job = Job(Origin(Request.of("demo", TINY | changes)), Project(), ranks or Ranks())
    job.step.prepare(say)
    return job


def take_steps(job, count, first=0):
    stream = job.schedule.stream
    steps = range(first, first + count)
    return torch.stack([job.step(stream.batch(0, step * stream.global_batch), step, job.H.lr) for step in steps])


def snapshot(state):
    optimizer = state.optimizer
    tensors = state.weights, state.ema, state.updates, optimizer.exp_avg, optimizer.exp_avg_sq, optimizer.steps
    return [tensor.clone() for tensor in tensors]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def stored_tensors(path):
    content = torch.load(path, weights_only=True)
    return {key: content[key] for key in ("model", "ema", "adam")}


def records(kind, run=RUN):
    return [record for record in read_log(run / "log.jsonl") if record["type"] == kind]


def python(ranks=1):
    """The words that start Python on this many ranks."""
    return [sys.executable] if ranks == 1 else [Path(sys.executable).parent / "mpiexec", "-n", ranks, sys.executable]


def execute(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=400, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


@contextmanager
def started(*words):
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(path, process):
    deadline = time.monotonic() + 200
    while not path.exists():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)
