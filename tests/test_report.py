"""The page about runs, and their event files."""

import json
import re
from pathlib import Path

import pytest
from helpers import RUN, TRAIN, records
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HOSTILE = '<!--<script>alert("x") & $1'


def data_of(path="report.html"):
    text = Path(path).read_text("utf-8")
    assert text.count("<script") == 2 and not re.search(r"(src|href)=", text)
    return json.loads(re.search(r'id="data">(.*?)</script>', text)[1])


def test_runs_stand_side_by_side_while_one_is_being_written(cli):
    cli(*TRAIN, "--max_steps", 8, "--iters_per_eval", 4).ok()
    cli(*TRAIN, "--max_steps", 8, "--desc", HOSTILE, "--skip_threshold", 1e-6).ok()
    with (RUN / "log.jsonl").open("a") as log:
        log.write('{"type": "train_lo')
    cli("report", "saved_models").ok()
    stuck, sound = data_of()["runs"]
    assert stuck["name"] == HOSTILE and "--skip_threshold" in stuck["notes"][0]
    assert stuck["curves"]["skipped steps"] == [[1, 1], [8, 8]]
    assert sound["curves"]["validation loss"] == [[each["step"], each["elbo"]] for each in records("eval_loss")]
    assert [(each["step"], len(each["rows"])) for each in sound["moments"]] == [(1, 4), (8, 4)]
    assert "no run" in cli("report", "nowhere").refusal()


def test_steps_that_a_resume_went_back_on_are_left_out(cli):
    cli(*TRAIN, "--max_steps", 4, "--iters_per_print", 1, "--iters_per_ckpt", 2).ok()
    (RUN / "iter-2-model.th").replace(RUN / "latest-model.th")
    cli("train", "--resume", RUN, "--max_steps", 3).ok()
    cli("report", RUN).ok()
    assert [step for step, _ in data_of()["runs"][0]["curves"]["training loss"]] == [1, 2, 3]


@pytest.mark.parametrize("live", [True, False])
def test_event_files_hold_the_logs_curves(cli, live):
    cli(*TRAIN, "--max_steps", 8, "--iters_per_eval", 4, "--tensorboard", live).ok()
    if not live:
        cli("report", RUN, "--tensorboard").ok()
    events = EventAccumulator(str(RUN / "tensorboard")).Reload()
    for tag, wanted in [
        ("training loss", lambda each: each["elbo"]),
        ("KL by layer/02", lambda each: each["kl_nats"][1]),
    ]:
        logged = {each["step"]: wanted(each) for each in records("train_loss")}
        assert {event.step: event.value for event in events.Scalars(tag)} == pytest.approx(logged)


def test_a_topic_models_tree_has_the_words_that_topics_prints(cli):
    Path("counts.dat").write_text("2 0:5 1:4\n2 2:5 3:3\n" * 20)
    Path("words.txt").write_text(f"cat\n</script>{HOSTILE}\nbank\nloan\n")
    cli("gbn", "counts.dat", "--vocab", "words.txt", "--widths", "3,2", "--sweeps", 20).ok()
    cli("report", "saved_models/gbn").ok()
    topics, upper = data_of()["runs"][0]["topics"]
    assert " ".join(topics[0]["words"]) in cli("topics", "saved_models/gbn").ok().out.splitlines()[1]
    assert f"</script>{HOSTILE}" in topics[0]["words"] and upper[0]["children"][0][0] == 0
