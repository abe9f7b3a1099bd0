"""train.py with a fault on the last rank: `python faulty_train.py FAULT STEP FLAGS...`."""

import os
import signal
import sys

import torch

from vdvae_gamma.cli import main
from vdvae_gamma.launcher import current_launch
from vdvae_gamma.training.step import Step

fault, when, *flags = sys.argv[1:]
honest, launch = Step.__call__, current_launch()


def faulty(self, batch, step, *schedule):
    if step != int(when) or launch.rank != launch.size - 1:
        return honest(self, batch, step, *schedule)
    if fault == "raise":
        raise OSError("the disk caught fire")
    if fault == "drift":
        self.state.weights[0] += 1
    elif fault.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, fault))
    elif fault == "nan":
        hook = self.objective.model.encoder.in_conv.register_forward_hook(lambda module, x, y: y * torch.nan)
        with hook:
            return honest(self, batch, step, *schedule)
    return honest(self, batch, step, *schedule)


Step.__call__ = faulty
main(flags, command="train")
