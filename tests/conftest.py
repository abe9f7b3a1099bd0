import os

import pytest
import torch
from hypothesis import settings as hypothesis_settings

hypothesis_settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
hypothesis_settings.load_profile("quick")

# Bit-for-bit comparisons with child processes need equal thread counts, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, from the same seed, with the compiler as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    torch.manual_seed(0)
    yield
    torch.compiler.set_stance("default")


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and give its exit code and output."""
    from helpers import Outcome

    from vdvae_gamma.cli import main

    def run(*words):
        code = 0
        try:
            main([str(word) for word in words])
        except SystemExit as exit:
            code = exit.code
        return Outcome(code, *capsys.readouterr())

    return run
