"""Other people's logs give the figures that were worked out for them."""

import pickle
import shutil

import pandas as pd
import pytest
from joblogs.made import samples

from utilcard_widget import analyze, read

T = pd.Timestamp


@pytest.fixture
def logs(shared):
    return shared / "joblogs"


def near(times, *expected):
    gaps = [abs(one - T(other)) for one, other in zip(times, expected, strict=True)]
    return max(gaps) < pd.Timedelta(1, "ms")


@pytest.mark.parametrize(
    ("name", "rows", "steps", "first", "last"),
    [
        ("megatron.log", 50, [1, 50], "2025-08-14 05:36:47", "2025-08-14 05:49:01"),
        ("torchtitan.log", 10, [1, 10], "2026-05-20 05:40:06.366", "2026-05-20 05:40:24.370"),
        ("cuda-oom.log", 1, [1, 1], "2026-05-19 14:30:10.770", "2026-05-19 14:30:10.770"),
        ("deepspeed.log", 184, [10, 1840], "2023-04-18 03:36:02.683", "2023-04-18 03:45:02.752"),
        ("python-logging.log", 36, [0, 6613], "2026-03-25 11:01:28", "2026-03-25 11:12:40"),
        ("lightning", 78, [49, 3899], "2020-12-28 15:25:41.890Z", "2020-12-28 15:26:06.120Z"),
    ],
)
def test_steps(logs, name, rows, steps, first, last):
    report = analyze(logs / name)
    found = report.run.steps
    assert (len(found), found["step"].iloc[[0, -1]].tolist()) == (rows, steps)
    assert near(found["time"].iloc[[0, -1]], first, last)
    assert "slowdown" not in {*report.findings["kind"]}


def test_saves_and_evaluations(logs):
    run = read(logs / "megatron.log")
    assert run.stalls[["cause", "duration"]].values.tolist() == [["Checkpoint write", 215]]
    assert run.steps["step"][run.steps["checkpoint"]].tolist() == [50]
    assert run.steps["step_s"].median() == pytest.approx(14.96, abs=0.01)
    causes = read(logs / "deepspeed.log").stalls["cause"].tolist()
    assert causes == ["Evaluation", "Evaluation", "Checkpoint write"]
    assert len(read(logs / "python-logging.log").stalls) == 35 + 1  # One follows the last step.
    assert len(read(logs / "h100x8-training.log").stalls) == 3
    starts = read(logs / "lightning").stalls["start"]
    assert near(starts, "2020-12-28 15:25:51.403Z", "2020-12-28 15:26:02.360Z")


@pytest.mark.parametrize(
    ("name", "parameters", "tokens", "more"),
    [
        ("megatron.log", 8.03e9, 128 * 8192, {}),
        ("torchtitan.log", 14_768_307_200, 1280 * 128, {"gpu": "NVIDIA B200"}),
        ("h100x8-training.log", 35_989_658, 786_432, {}),
    ],
)
def test_facts(logs, name, parameters, tokens, more):
    facts = {"parameters": parameters, "tokens_per_step": tokens, "devices": 8, **more}
    assert read(logs / name).facts == facts


def test_a_timeout_printed_three_times_is_one_event_that_blames_no_gpu(logs):
    report = analyze(logs / "nccl-timeout.log")
    incidents = report.run.incidents
    assert incidents["kind"].tolist() == ["nccl_timeout", "crash"]
    assert near(incidents["time"][:1], "2026-05-20 06:31:05.050")
    assert all(word in incidents["text"][0] for word in ("300 s", "_ALLGATHER_BASE", "SeqNum=3"))
    assert incidents["device"].isna().all()
    assert report.findings["kind"].tolist() == ["failure"]


def test_each_rank_runs_out_of_memory_once(logs):
    report = analyze(logs / "cuda-oom.log")
    rows = report.run.incidents.query("kind == 'oom'")
    assert rows["device"].tolist() == [f"gpu {n}" for n in (4, 0, 1, 2, 3, 5, 6, 7)]
    assert near(rows["time"], "2026-05-19 14:30:25", *["2026-05-19 14:30:26"] * 7)
    assert rows["text"].str.contains("2.90 GiB").all()
    assert report.advice["action"].str.contains("fit in memory").tolist() == [True]


def test_xids(logs):
    timeouts = read(logs / "dmesg-xid119.log").incidents
    assert timeouts["device"].tolist() == ["0000:9b:00"] * 5
    assert near(timeouts["time"].iloc[[0, -1]], "2025-02-23 16:24:18", "2025-02-23 16:30:13")
    faults = read(logs / "dmesg-xid13-iso.log").incidents
    assert [*zip(faults["text"].str[:6], faults["count"], strict=True)] == [
        ("Xid 13", 16),
        ("Xid 43", 1),
    ]
    assert near(faults["time"], "2025-01-21 04:41:44.283Z", "2025-01-21 04:41:44.287Z")
    assert faults["text"].str.endswith("points to the program.").all()


def test_a_monotonic_clock_lands_on_the_samples_and_shows_the_slowdown(shared, logs, tmp_path):
    for path in shared / "logs/real/h100x4-training.csv", logs / "h100x4-steps.csv":
        shutil.copy(path, tmp_path)
    report = analyze([tmp_path, logs / "h100x8-training.log"])  # Another run's does no harm.
    first = report.run.steps["time"].iloc[0] - T("2026-04-21 16:13:13.338")
    assert first.total_seconds() == pytest.approx(339.5, abs=3)
    assert any("with the first step 5m 38s after the first sample" in note for note in report.notes)
    slow = report.findings.set_index("kind").loc["slowdown"]
    assert "from 198 ms to 293 ms" in slow["sentence"]
    assert (slow["number"], slow["seconds"]) == (
        pytest.approx(510, abs=2),
        pytest.approx(160, abs=5),
    )
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


@pytest.mark.parametrize(
    ("gpus", "log"),
    [
        ("h100x8", "h100x8-training.log"),  # Its clock stops during validation.
        ("h100x8", "h100x4-steps.csv"),  # These are other runs'.
        ("h100x4", "h100x8-training.log"),
    ],
)
def test_steps_that_fit_nowhere_are_not_drawn(shared, logs, gpus, log):
    report = analyze([shared / f"logs/real/{gpus}-training.csv", logs / log])
    assert "time" not in report.run.steps
    assert report.capacity.finished_steps is None
    assert any("not drawn" in note and "offsets_s=" in note for note in report.notes)


def test_a_clock_in_tenths_of_a_minute_still_shows_the_slowdown(logs):
    slow = analyze(logs / "h100x8-training.log").findings.iloc[0]
    assert slow["number"] == pytest.approx(2157, abs=200)
    assert slow["percent"] == pytest.approx(100 * (142 / 97 - 1), abs=5)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("megatron.log", 50), ("deepspeed.log", 184), ("lightning", 78), ("h100x4-steps.csv", 2193)],
)
def test_steps_takes_every_kind(logs, name, rows):
    assert len(analyze(samples(seconds=20), steps=logs / name).run.steps) == rows
