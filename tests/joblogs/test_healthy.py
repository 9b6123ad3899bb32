"""Logs of healthy jobs that look like restarts, crashes or slowdowns, and crashes that do not."""

import os

import numpy as np
import pandas as pd
import pytest
from joblogs.made import START, at, samples, write, xid

from utilcard_widget import analyze, read

TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 3, in main']


def steps(first, stop, from_s=None, step_s=1.0):
    from_s = first if from_s is None else from_s
    return [f"{at(from_s + (n - first) * step_s)} step {n} loss 2.1" for n in range(first, stop)]


def assert_healthy(report, last):
    logged = report.run.steps
    assert logged["step"].is_monotonic_increasing
    assert logged["time"].is_monotonic_increasing
    assert logged["step"].iloc[-1] == last
    assert report.incidents.empty
    assert report.findings.empty


@pytest.mark.parametrize(
    ("trains", "validates"),
    [
        ("Iter(train) [{total:6}/9000]  lr: 1e-2  loss: 0.4", "Iter(val) [{n:4}/50]  time: 0.1"),
        ("Train: {epoch} [{n:4}/100 ( 40%)]  Loss: 6.9", "Test: [{n:4}/50]  Loss: 1.2"),
        ("| train_inner | epoch 00{epoch}:  {n:5} / 100 loss=7.1", "| valid | loss 7.0"),
        ("Train Epoch: {epoch} [{n}/100 (40%)] Loss: 2.1", "Eval Epoch: 1 [{n} / 50] Loss: 2"),
        ("ep {epoch} step {n} loss 0.3", "pausing"),
        *(
            ("step {total} loss 0.3", f"{word} step {{n}} loss 0.3")
            for word in ("Evaluating", "DEV", "Testing:", "[Validating]")
        ),
    ],
)
def test_epochs_with_a_validation_after_each(tmp_path, trains, validates):
    said = [
        line.format(epoch=epoch, n=n, total=100 * epoch + n)
        for epoch in range(3)
        for line, last in ((trains, 100), (validates, 50))
        for n in range(10, last + 1, 10)
    ]
    lines = [f"{at(20 * n)} INFO {line}" for n, line in enumerate(said)]
    assert_healthy(analyze(write(tmp_path, train=lines)), 300)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    "aside",
    [
        [f"{at(49.5)} best loss 1.2 at step 20"],
        [f"{at(49.5)} sample: Step 1: add the numbers, and the loss is 4"],
        ["Exception in thread Thread-3 (NetStatThr):", *TRACEBACK, "BrokenPipeError: closed"],
        [*TRACEBACK, "ConnectionError: no upload", f"{at(49.5)} Training completed."],
    ],
)
def test_an_aside_is_no_restart_and_no_crash(tmp_path, aside, last):
    lines = [*steps(1, 50), *aside, *steps(50, 50 if last else 99)]
    assert_healthy(analyze(write(tmp_path, train=lines)), 49 if last else 98)


def test_a_few_skipped_steps_are_no_pace_to_slow_down_from(tmp_path):
    lines = [*steps(1, 10, 0, 0.1), *steps(10, 300, 1)]
    assert_healthy(analyze(write(tmp_path, train=lines)), 299)


@pytest.mark.parametrize(
    "lengths_s",
    [
        lambda random: random.choice([0.7, 1.26], 200),
        lambda random: 1 + np.arange(400) % 100 / 100 + random.normal(0, 0.01, 400),
    ],
    ids=["two lengths", "sorted batches"],
)
def test_steps_that_vary_have_not_slowed_down(tmp_path, lengths_s):
    for seed in range(8):
        times_s = lengths_s(np.random.default_rng(seed)).cumsum()
        lines = [f"{at(time_s)} step {n} loss 2" for n, time_s in enumerate(times_s, 1)]
        assert_healthy(analyze(write(tmp_path, train=lines)), len(lines))


def test_the_end_of_summer_time_is_no_restart(tmp_path):
    lines = [*steps(1, 540, -7.5 * 3600 + 10, 10), *steps(540, 1400, -7 * 3600, 10)]
    assert_healthy(analyze(write(tmp_path, train=lines)), 1399)


def test_a_twelve_hour_clock_runs_through_noon(tmp_path):
    lines = [f"{at(600 * n, '%m/%d/%Y %I:%M:%S %p')} step {n} loss 2" for n in range(1, 100)]
    times = read(write(tmp_path, train=lines)).steps["time"]
    assert times.tolist() == [START + pd.Timedelta(600 * n, "s") for n in range(1, 100)]


@pytest.mark.parametrize(
    "line", [lambda n: f"eta: 0:10:{59 - n:02} ", lambda n: f"ends at {at(9000 + n * 7 % 13)} "]
)
def test_a_forecast_is_no_clock(tmp_path, line):
    lines = [f"{line(n)}step {n} loss 2" for n in range(1, 50)]
    assert read(write(tmp_path, train=lines)).steps.columns.tolist() == ["step"]


def test_a_result_that_every_step_repeats_names_no_stall(tmp_path):
    lines = [f"{line} val_loss 0.4" for line in [*steps(1, 100), *steps(100, 260, 140)]]
    report = analyze(write(tmp_path, samples([(100, 140)], seconds=300), train=lines))
    assert report.stalls["cause"].tolist() == ["Host-side stall"]


def test_a_daemon_in_syslog_is_not_the_job(tmp_path):
    said = ["kernel: usb 1-1: step 1", *(f"cloud-init[9]: {n}" for n in (*TRACEBACK, "OSError: x"))]
    said += ["kernel: NVRM: fallen off the bus and is not responding to commands."]
    write(tmp_path, messages=[f"Nov 14 05:03:41 node-1 {line}" for line in said])
    os.utime(tmp_path / "messages.log", (START.timestamp() + 200 * 86_400,) * 2)
    run = read(tmp_path)
    assert run.steps.empty
    assert run.incidents["text"].str[:6].tolist() == ["Xid 79"]
    assert run.incidents["time"].dt.year.tolist() == [2025]  # Not after it was written.


@pytest.mark.parametrize(
    ("end", "text", "action"),
    [
        (["run.sh: line 12: 4711 Killed      python train.py"], ": killed", "Find what killed"),
        (["run.sh: line 2: 47 Segmentation fault  (core dumped) python t.py"], ": segm", "Fix"),
        ([*TRACEBACK, "Exception: no such shard"], " with Exception", "Fix"),
        ([*TRACEBACK, "StopIteration"], " with StopIteration", "Fix"),
        ([*TRACEBACK, "omegaconf.errors.MissingMandatoryValue: lr"], " with an exception", "Fix"),
    ],
)
def test_a_crash_that_no_launcher_reports(tmp_path, end, text, action):
    report = analyze(write(tmp_path, train=[*steps(1, 50), *end]))
    assert f"The job crashed{text}" in report.verdict
    assert report.advice["action"].iloc[0].startswith(action)


@pytest.mark.parametrize("beside", [None, samples()])
def test_a_spreadsheets_serial_dates_are_dates(tmp_path, beside):
    days = (START - pd.Timestamp("1899-12-30")) / pd.Timedelta(1, "D")
    rows = "".join(f"{n},{days + 2 * n / 86_400:.9f}\n" for n in range(1, 100))
    (write(tmp_path, beside) / "steps.csv").write_text(f"step,time\n{rows}")
    times = read(tmp_path).steps["time"].dt.round("s")
    assert times.tolist() == [START + pd.Timedelta(2 * n, "s") for n in range(1, 100)]


def test_a_monotonic_clock_of_half_a_day_is_no_date(tmp_path):
    rows = "".join(f"{n},{46_000 + n / 50}\n" for n in range(1, 100))
    (tmp_path / "steps.csv").write_text(f"step,time\n{rows}")
    assert analyze(tmp_path).duration_s == pytest.approx(1.96)


@pytest.mark.parametrize("prefix", ["{}Z", "{}Z stderr F", "[{}Z] fa88a9df ||", "{} (pid=47)"])
def test_a_crash_behind_a_platforms_prefix(tmp_path, prefix):
    said = [*(f"step {n} loss 2" for n in range(9)), *TRACEBACK, "KeyError: 'x'"]
    lines = [f"{prefix.format(at(n, '%Y-%m-%dT%H:%M:%S'))} {line}" for n, line in enumerate(said)]
    assert "crashed with KeyError" in analyze(write(tmp_path, train=lines)).verdict


def test_workers_that_torchrun_was_told_to_stop_have_not_crashed(tmp_path):
    stop = "WARNING:torch.distributed.elastic.agent.server.api:Received 15 death signal"
    lines = [*steps(1, 50), stop, *TRACEBACK, "RuntimeError: Connection closed by peer"]
    assert_healthy(analyze(write(tmp_path, train=lines)), 49)


def test_talk_of_running_out_of_memory_is_no_fault(tmp_path):
    lines = ["except RuntimeError:  # CUDA out of memory", "On CUDA out of memory: lower the batch"]
    assert_healthy(analyze(write(tmp_path, train=[*lines, *steps(1, 50)])), 49)


@pytest.mark.parametrize(("stops_s", "kind"), [(300, "faults"), (200, "failure")])
def test_an_undated_crash_in_another_file_needs_the_gpus_to_bear_it_out(tmp_path, stops_s, kind):
    frame = samples(seconds=300, empty=[(stops_s, 300)])
    report = analyze(write(tmp_path, frame, train=steps(1, stops_s), err=[*TRACEBACK, "KeyError"]))
    assert {"faults", "failure"} & {*report.findings["kind"]} == {kind}
    assert ("failed" in report.verdict) == (kind == "failure")


def test_a_job_that_steps_on_after_a_fault_has_not_failed(tmp_path):
    frame, lines = samples([(100, 140)], seconds=300), [*steps(1, 100), *steps(100, 260, 140)]
    report = analyze(write(tmp_path, frame, train=lines, dmesg=[xid(98, 119)]))
    assert report.verdict.endswith("and a fault held the job up on gpu 3.")


def test_ranks_whose_output_is_buffered_and_undated_have_not_restarted(tmp_path):
    chunks = [range(first, first + 50) for first in range(1, 200, 50) for _ in range(2)]
    lines = [f"iter {n}: loss 2, time 2000ms" for chunk in chunks for n in chunk]
    assert read(write(tmp_path, train=lines)).steps["step"].tolist() == [*range(1, 201)]


def test_a_scripts_stages_are_no_steps(tmp_path):
    stages = [f"{at(n)} Step {n}/12 : RUN pip install" for n in range(1, 13)]
    report = analyze(write(tmp_path, build=stages, train=steps(1, 99, 50)))
    assert report.run.steps["step"].tolist() == [*range(1, 99)]


def test_a_note_says_why_a_log_adds_no_steps(tmp_path):
    notes = read(write(tmp_path, rank0=steps(1, 99), rank1=steps(1, 99))).notes
    assert notes == ("rank1.log: It has the same steps as rank0.log.",)
