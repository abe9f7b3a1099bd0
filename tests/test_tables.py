import csv
import io
from pathlib import Path

import pytest
from helpers import RUN, TRAIN

from vdvae_gamma.runs import Run

CIFAR = {
    "command": "evaluate",
    "weights": "latest EMA weights",
    "validated": False,
    "timed": False,
    "step": 1000,
    "trained_on": "cifar10",
    "training_seed": 0,
    "recipe": "abc",
    "dataset": "cifar10",
    "latent": "gamma",
    "posterior": "weibull",
    "heads": "default",
    "bits": 8,
    "layers": 33,
    "parameters": 5,
    "split": "test",
    "n": 10000,
    "iw_samples": 1,
    "nats": 80.0,
    "bpd": 3.0,
}
MNIST = {"trained_on": "mnist", "dataset": "mnist", "bits": 1, "iw_samples": 1000}
FID = {
    "command": "fid",
    "fid": 40.0,
    "extractor": "pt_inception-2015-12-05",
    "n": 50000,
    "n_reference": 50000,
    "temperature": 1.0,
    "against": "cifar10",
}


def store(name, **changes):
    run = Run(Path("runs", name))
    run.folder.mkdir(parents=True, exist_ok=True)
    run.remember_data_root(".")
    run.store_result(**CIFAR | changes)


@pytest.fixture
def table(cli):
    return lambda only, *runs: list(
        csv.DictReader(io.StringIO(cli("table", *runs, "--only", only, "--format", "csv").ok().out))
    )


def our_cells(rows):
    return [cell for row in rows if row["source"] == "ours" for cell in list(row.values())[2:] if cell]


def test_without_runs_our_rows_are_empty_and_the_papers_are_labelled(table):
    rows = table("1")
    assert [row["source"] for row in rows[:4]] == ["ours"] * 3 + ["the paper"] and not our_cells(rows)
    assert list(rows[3].values()) == ["Generalized GBN", "the paper", "77.86", "86.04", "2.84", "1.95"]


def test_seeds_are_averaged_and_each_counts_once_with_its_last_result(table):
    store("a", step=500, bpd=9.0)
    store("a", bpd=3.0)
    store("b", training_seed=1, bpd=3.2)
    store("copy-of-b", training_seed=1, bpd=3.2)
    store("c", training_seed=2, heads="paper", recipe="def", **MNIST)
    rows = table("1", "runs", "runs/a")
    assert (rows[0]["CIFAR-10 (bpd)"], rows[1]["MNIST (nats)"]) == ("3.100 ± 0.141 (row 1)", "80.00 (row 2)")
    assert [(row["seeds"], row["steps"]) for row in table("runs", "runs")] == [("2", "1,000"), ("1", "1,000")]


@pytest.mark.parametrize("difference", [{"recipe": "other"}, {"step": 10}, {"latent": "gaussian"}])
def test_runs_that_are_not_repeats_get_a_row_each(table, difference):
    store("a")
    store("b", training_seed=1, **difference)
    assert len(our_cells(table("1", "runs"))) == 2


@pytest.mark.parametrize(
    "departure",
    [
        {"split": "valid"},
        {"n": 9999},
        {"iw_samples": 100},
        {"bits": 5},
        {"trained_on": "imagenet32"},
        MNIST | {"iw_samples": 100},
        MNIST | {"bits": 8},
        FID | {"extractor": "timm/inception_v3.tv_in1k"},
        FID | {"temperature": 0.9},
        FID | {"n": 1000},
        FID | {"against": "./cifar10"},
    ],
)
def test_another_protocol_is_listed_but_never_beside_the_paper(table, departure):
    store("a", **departure)
    assert not our_cells(table("1", "runs") + table("fid", "runs"))
    (row,) = table("runs", "runs")
    assert row["as in the paper"] == "no"


def test_only_the_standard_extractor_gives_fid(table):
    store("a", **FID)
    store("a", **FID | {"extractor": "timm/inception_v3.tv_in1k"})
    assert our_cells(table("fid", "runs")) == ["40.0 (row 1)"]
    assert [row["measure"] for row in table("runs", "runs")] == ["FID", "Fréchet distance"]


def test_a_runs_name_stays_text(cli):
    store("=1|<b>_\\x&%")
    for name, cell in {
        "t.md": r"=1\|\<b\>\_\\x\&%",
        "t.tex": r"=1\textbar{}\textless{}b\textgreater{}\_\textbackslash{}x\&\%",
        "t.csv": ",'=1|<b>_\\x&%",
    }.items():
        cli("table", "runs", "--out", name).ok()
        assert cell in Path(name).read_text("utf-8")


def test_bad_input_is_named(cli):
    assert "no run at nowhere" in cli("table", "nowhere").refusal()
    assert "--out" in cli("table", "--out", "table.pdf").refusal()
    store("a", version=2)
    assert "upgrade" in cli("table", "runs").refusal()
    Path("runs/a/results.jsonl").write_text('{"version": 1, "comm\n')
    assert "results.jsonl" in cli("table", "runs").refusal()


def test_real_runs_group_by_recipe_whatever_their_logging_or_evaluation_seed(cli, table):
    for flags in (["--seed", 0], ["--seed", 1, "--iters_per_print", 3], ["--seed", 2, "--lr", 0.01]):
        folder = cli(*TRAIN, "--max_steps", 2, "--num_images_visualize", 0, *flags, "--json").json()["run"]
        cli("evaluate", folder, "--limit", 8, "--seed", 5).ok()
    assert sorted(row["runs"] for row in table("runs", RUN.parent)) == ["test, test-1", "test-2"]
