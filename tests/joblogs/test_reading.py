"""What frameworks print, as their sources spell it, and what users do to their logs."""

import gzip
import json
import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblogs.made import (
    START,
    at,
    exited,
    failed_run,
    samples,
    step_times,
    titan,
    titan_steps,
    write,
)

from utilcard_widget import TelemetryError, UtilCard, analyze, read
from utilcard_widget.sources.files.follow import follow


def run_of(tmp_path, lines):
    return read(write(tmp_path, train=lines) / "train.log")


def seconds(times):
    return (times.dt.tz_localize(None) - START).dt.total_seconds().round(1).tolist()


def phases(run):
    stalls = run.stalls
    return [
        *zip(stalls["cause"], seconds(stalls["start"]), stalls["duration"].round(1), strict=True)
    ]


def megatron(time_s, step, stamp=True):
    return (
        f" {f'[{at(time_s)[:19]}]' * stamp} iteration {step:8d}/{500:8d} | consumed samples: 128 |"
        " elapsed time per iteration (ms): 2000.0 | lm loss: 1.1E+01 | number of nan iterations: 0"
    )


def bar(step, total, elapsed_s, title=""):
    clock = f"{elapsed_s // 60:02}:{elapsed_s % 60:02}"
    return (
        f"\r{title}{100 * step // total:3}%|██▌       | {step}/{total} [{clock}<09:10,  2.00s/it]"
    )


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S,123 INFO",
        "[%Y/%m/%d %H:%M:%S]",
        "%Y-%m-%dT%H:%M:%S.123456789Z stdout F",
        "%m/%d/%Y %H:%M:%S - INFO - __main__ -",
        "%d.%m.%Y %H:%M:%S",
        "%d-%m-%Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        "[%m/%d/%y %H:%M:%S]",
        "%Y-%m-%d,%H:%M:%S |",
        " 3: [NeMo I %Y-%m-%d %H:%M:%S nemo_logging:393]",
        "I%m%d %H:%M:%S.123000 1402 train.py:88]",
        "%m/%d %H:%M:%S - mmengine - INFO -",
        "%a %b %e %H:%M:%S UTC %Y",
        "%b %d %H:%M:%S",
        "[%H:%M:%S]",
        "epoch",
    ],
)
@pytest.mark.parametrize("words", ["step {}", "Iteration {}/900, loss = 0.3", "global_step={} ok"])
def test_any_timestamped_line_that_says_step(tmp_path, spelling, words):
    def stamp(time_s):
        return f"{START.timestamp() + time_s:.1f}" if spelling == "epoch" else at(time_s, spelling)

    lines = [f"{stamp(10 * n)} {words.format(120 * n)}" for n in range(1, 6)]
    lines.insert(2, f"{stamp(21)} the rate will fall at step 9000")
    steps = read(write(tmp_path, samples(seconds=60), train=lines), tz="UTC").steps
    assert steps["step"].tolist() == [120, 240, 360, 480, 600]
    assert seconds(steps["time"]) == pytest.approx([10, 20, 30, 40, 50], abs=0.2)


def test_a_date_with_no_year_runs_on_into_the_next(tmp_path):
    lines = ["2025-12-31 23:59:00 Training starts at step 1", "Dec 31 23:59:50 step 1 loss 2"]
    steps = run_of(
        tmp_path, [*lines, "Jan  1 00:00:10 step 2 loss 2", "00:00:30 step 3 loss 2"]
    ).steps
    assert steps["time"].astype(str).tolist() == [
        *("2025-12-31 23:59:50", "2026-01-01 00:00:10", "2026-01-01 00:00:30")
    ]


def test_megatron_validates_and_saves_with_no_time(tmp_path):
    lines = [
        *(megatron(2 * n, n) for n in (1, 2, 3)),
        " validation loss at iteration 3 | lm loss value: 7.1E+00 | lm loss PPL: 1.2E+03 | ",
        megatron(20, 4),
        "saving checkpoint at iteration       4 to /ckpt in torch_dist format",
        megatron(30, 5),
        "  successfully saved checkpoint from iteration       4 to /ckpt",
        megatron(32, 6),
    ]
    run = run_of(tmp_path, lines)
    assert run.steps["step"].tolist() == [1, 2, 3, 4, 5, 6]
    assert run.steps["step"][run.steps["checkpoint"]].tolist() == [4]
    assert phases(run) == [("Evaluation", 6, 14), ("Checkpoint write", 20, 10)]


def test_a_mixture_of_experts_counts_its_active_parameters_or_none(tmp_path):
    lines = [
        "  num_experts ....... 8",
        "Total number of parameters in billions: 46.70",
        megatron(1, 1),
    ]
    assert run_of(tmp_path, lines).facts == {}
    lines.append("Total number of active parameters in billions: 12.88")
    assert run_of(tmp_path, lines).facts == {"parameters": 12.88e9}


def test_torchtitan_saves_and_validates(tmp_path):
    lines = [
        *titan_steps([2, 4]),
        titan(4, "Saving the checkpoint (or staging if async is enabled)."),
        titan(
            9, "Finished saving the checkpoint (or staging if async is enabled) in 5.00 seconds."
        ),
        titan(20, "\x1b[33mvalidate step:  2  \x1b[32mloss:  7.1234"),
        *titan_steps([22], 3),
    ]
    run = run_of(tmp_path, lines)
    assert seconds(run.steps["time"]) == [2, 4, 22]
    assert phases(run) == [("Checkpoint write", 4, 5), ("Evaluation", 4, 16)]


def test_an_older_torchtitan_states_its_mesh(tmp_path):
    lines = [titan(0, "Building 2-D device mesh with ['dp_shard', 'tp'], [16, 4]")]
    assert run_of(tmp_path, lines).facts == {"devices": 64}


def test_megatron_with_no_dates_adds_up_its_step_times(tmp_path):
    steps = run_of(tmp_path, [megatron(0, n, stamp=False) for n in (10, 20, 30)]).steps
    assert steps["elapsed_s"].diff().tolist()[1:] == [20, 20]


def test_nemo_2_counts_global_steps_and_saves_in_the_background(tmp_path):
    def step(time_s, n):
        return (
            f"[{at(time_s)[:19]}] Training epoch {n // 3}, iteration {n % 3}/2 | lr: 5.6e-06 | "
            f"global_batch_size: 32 | global_step: {n} | reduced_train_loss: 2.778 | "
            "train_step_timing in s: 1.9 | consumed_samples: 928 | val_loss: 2.861"
        )

    said = "[NeMo I {} nemo_logging:393] {}".format
    saved = (
        "Global Checkpoint Save : Rank: 0 : Iteration: 2 : Start time: 1.8s : Save duration: 5.000s"
    )
    lines = [step(2, 1), step(4, 2), said(at(9)[:19], saved), step(11, 3), step(13, 4)]
    lines += [
        said(at(14)[:19], "Successfully saved checkpoint from iteration 2 to /a"),
        step(15, 5),
    ]
    run = run_of(tmp_path, lines)
    assert run.steps[["step", "step_s"]].values.tolist() == [[n, 1.9] for n in range(1, 6)]
    assert phases(run) == [("Checkpoint write", 4, 5)]


def test_nemo_1_has_only_its_progress_bar(tmp_path):
    lines = [
        f"Epoch 0: :  47%|████▋     | {n + 1}/15 [0{n}:19<07:13, reduced_train_loss=11.50, "
        f"global_step={n}.000, consumed_samples=12288.0, train_step_timing in s=59.50]"
        for n in range(1, 5)
    ]
    steps = run_of(tmp_path, lines).steps
    assert steps[["step", "elapsed_s"]].values.tolist() == [[n, 60 * n + 19] for n in range(1, 5)]


def trainer(dated):
    said = "[INFO|trainer.py:2406] {} >> {}".format if dated else lambda _, text: text
    return [
        bar(4, 4, 70, "Loading checkpoint shards: "),
        said(at(100), "***** Running training *****"),
        said(at(100), "  Number of trainable parameters = 4,194,304"),
        "".join(bar(n, 40, 2 * n) for n in range(21))
        + said(at(140), "Saving model checkpoint to out"),
        "{'loss': '2.1', 'grad_norm': '1.0', 'epoch': '0.5'}",
        "".join(bar(n, 40, 2 * n + 30) for n in range(21, 41)),
        "".join(bar(n, 7, n) for n in range(8)),
    ]


def test_the_trainers_bar_is_dated_by_the_lines_around_it(tmp_path):
    run = run_of(tmp_path, trainer(dated=True))
    assert run.steps["step"].tolist() == [*range(1, 41)]
    assert seconds(run.steps["time"].iloc[[0, -1]]) == [102, 210]
    assert phases(run) == [("Checkpoint write", 140, 32)]
    assert not run.facts  # With LoRA, the trainable parameters say nothing of the FLOPs.


def test_the_trainers_bar_alone_is_placed_by_its_pause(tmp_path):
    frame = samples([(140, 170)], seconds=300, empty=[(0, 100)])
    report = analyze(write(tmp_path, frame, train=trainer(dated=False)))
    assert seconds(report.run.steps["time"])[0] == pytest.approx(102, abs=3)
    assert report.stalls["cause"].tolist() == ["Start-up", "Checkpoint write"]


def test_a_count_that_starts_afresh_in_each_epoch_loses_no_steps(tmp_path):
    lines = [f"{at(5 * n)} Epoch {n // 4} step {10 * (n % 4 + 1)}/45 loss 0.3" for n in range(12)]
    report = analyze(write(tmp_path, train=lines))
    assert report.run.steps["step"].iloc[[3, 4, -1]].tolist() == [40, 55, 130]
    assert report.capacity.accepted_pct == 100


def test_every_rank_prints_each_step_and_the_job_restarts(tmp_path):
    first = titan_steps(step_times((0, 40)))
    lines = [*first[:10], *first[:12], *first[10:], exited(41), *titan_steps([90, 92], 11)]
    assert run_of(tmp_path, lines).steps["step"].tolist() == [*range(1, 21), 11, 12]


def test_steps_with_no_clock_are_kept_but_not_drawn(tmp_path):
    report = analyze(write(tmp_path, samples(), train=[f"step {n} loss 0.3" for n in range(9)]))
    assert report.run.steps.columns.tolist() == ["step"]
    assert any("no time of day" in note and "--steps" in note for note in report.notes)


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: gzip.compress(data),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\xff\xfe caf\xe9\n" + data.rstrip(),
        lambda data: b"an argument ... 1\n" * 20_000 + data,
        lambda data: b"x" * 9_000_000 + b"\n" + data,
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, saved):
    path = failed_run(tmp_path) / "train.log"
    clean = read(path)
    path.write_bytes(saved(path.read_bytes()))
    for table in "steps", "stalls", "incidents":
        pd.testing.assert_frame_equal(getattr(read(path), table), getattr(clean, table))


def test_a_followed_folder_follows_its_job_logs(tmp_path):
    lines = titan_steps(step_times((0, 300)))
    source = follow(write(tmp_path, samples(), train=lines[:122]))
    with (tmp_path / "train.log").open("a") as log:
        cut = lines[122].index("123") + 2
        print(end=lines[122][:cut], file=log, flush=True)
        assert source().steps["step"].tolist() == [*range(1, 123)]
        print(lines[122][cut:], *lines[123:], exited(301), sep="\n", file=log, flush=True)
    assert (len(source().steps), source().incidents["kind"].tolist()) == (150, ["crash"])
    write(tmp_path, train=titan_steps([500, 502], 900))
    assert source().steps["step"].tolist() == [900, 901]


def events(points):
    def field(key, data):
        return bytes([key, len(data)]) + data

    def record(time_s, body):
        event = b"\x09" + struct.pack("<d", START.timestamp() + time_s) + body
        return struct.pack("<Q", len(event)) + b"crc." + event + b"crc."

    values = [
        record(time_s, bytes([0x10, step]) + field(0x2A, field(0x0A, field(0x0A, tag.encode()))))
        for time_s, step, tag in points
    ]
    return record(0, field(0x1A, b"brain.Event:2")) + b"".join(values)


def test_one_run_in_a_log_and_in_tensorboard_counts_once(tmp_path):
    times_s = step_times((0, 200))
    write(tmp_path, samples(seconds=200), train=titan_steps(times_s[:90]))
    points = [(time_s, n, tag) for n, time_s in enumerate(times_s, 1) for tag in ("lr", "loss")]
    (tmp_path / "events.out.tfevents.1.host").write_bytes(events(points)[:-9])  # Being written.
    assert read(tmp_path).steps["step"].tolist() == [*range(1, 100)]


def test_two_runs_at_once_are_two_jobs(tmp_path):
    fast, slow = step_times((0, 200)), step_times((0, 200), step_s=5)
    steps = read(write(tmp_path, small=titan_steps(fast), large=titan_steps(slow))).steps
    assert steps["job"].value_counts().to_dict() == {"small": 100, "large": 40}


EPOCH_S = START.timestamp()
TABLES = {
    "wandb-history.jsonl": lambda n: json.dumps(
        {
            "loss": 1,
            "_step": n,
            "trainer/global_step": 10 * n,
            "_runtime": n,
            "_timestamp": EPOCH_S + n,
        }
    ),
    "array.json": lambda n: (
        "[,"[n > 1] + json.dumps({"step": 10 * n, "time": EPOCH_S + n}, indent=2) + "]" * (n == 5)
    ),
    "tensorboard.csv": lambda n: (
        "Wall time,Step,Value\n" * (n == 1) + f"{EPOCH_S + n},{10 * n},0.3"
    ),
    "mlflow.csv": lambda n: (
        "Run,metric,step,timestamp,value\n" * (n == 1)
        + f"a,lr,{n},{EPOCH_S + n:.0f}000,1\na,loss,{10 * n},{EPOCH_S + n:.0f}000,1"
    ),
    "metrics/train_loss": lambda n: f"{EPOCH_S + n:.0f}000 0.3 {10 * n}",
    "mine.csv": lambda n: (
        "My run\n\nIteration;Date;Loss\n" * (n == 1) + f"{10 * n};{at(n)[:19]};0,3"
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_step_tables(tmp_path, name):
    path = write(tmp_path, samples(seconds=20)) / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(TABLES[name](n) + "\n" for n in range(1, 6)))
    steps = read(tmp_path, tz="UTC").steps
    assert (steps["step"].tolist(), seconds(steps["time"])) == (
        [10, 20, 30, 40, 50],
        [1, 2, 3, 4, 5],
    )


def test_no_secret_reaches_a_report_or_an_export(tmp_path):
    secret = "hf_SeCrEt0123456789"
    folder = failed_run(tmp_path / "run")
    path = folder / "train.log"
    lines = [f"{line} HF_TOKEN={secret}" for line in path.read_text().splitlines()]
    lines += ["Traceback (most recent call last):", f"ValueError: bad token {secret}", exited(1199)]
    lines += [f"Saving model checkpoint to s3://me:{secret}@bucket", f"WANDB_API_KEY={secret}"]
    write(folder, train=lines, env=[f"HF_TOKEN={secret}", "PATH=/bin"])
    report = analyze(folder)
    UtilCard(folder).to_html(tmp_path / "card.html")
    assert report.incidents["text"].iloc[-1] == "The job crashed with ValueError."
    tables = [getattr(report.run, name).to_csv() for name in ("steps", "stalls", "incidents")]
    assert secret not in "".join(
        [*tables, str(report.to_dict()), (tmp_path / "card.html").read_text()]
    )


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    folder = failed_run(tmp_path_factory.mktemp("run"))
    lines = [line for path in folder.glob("*.log") for line in path.read_text().splitlines()]
    lines = [line for n, line in enumerate(lines) if "step: " not in line or not n % 60]
    return folder, [*lines, *trainer(dated=True), megatron(3, 4), megatron(3, 5, stamp=False)]


@settings(max_examples=40)
@given(st.data())
def test_a_jumbled_log_gives_a_report_or_a_message(pieces, data):
    folder, lines = pieces
    chosen = data.draw(st.lists(st.tuples(st.sampled_from(lines), st.sampled_from([0, 0, 40]))))
    write(folder / "jumbled", train=[line[cut:] for line, cut in chosen])
    for others in [], [folder / "gpus.csv"]:
        try:
            report = analyze([folder / "jumbled", *others])
        except TelemetryError:
            continue
        assert len(report.to_dict()["incidents"]) <= len(chosen)
        assert np.isfinite(report.run.steps.get("step", 0)).all()


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M:%S", "%y-%m-%d %H:%M:%S", "%d.%m.%y %H:%M:%S"]
)
def test_a_date_in_either_order_is_the_one_among_the_samples(tmp_path, spelling):
    lines = [f"INFO {at(10 * n, spelling)} step {n} loss 2" for n in (1, 2, 3)]
    assert seconds(read(write(tmp_path, samples(), train=lines)).steps["time"]) == [10, 20, 30]


def test_a_restart_from_an_earlier_epoch_loses_the_epochs_between(tmp_path):
    def lines(from_s, *epochs):
        steps = [(epoch, step) for epoch in epochs for step in range(10, 101, 10)]
        return [f"{at(from_s + n)} epoch {e} step {s} loss 2" for n, (e, s) in enumerate(steps)]

    run = run_of(tmp_path, [*lines(0, 0, 1, 2), exited(31), *lines(90, 1, 2, 3)])
    assert run.steps["step"].tolist() == [*range(10, 301, 10), *range(110, 401, 10)]


@settings(max_examples=30)
@given(st.lists(st.integers(1, 10**5), min_size=3, max_size=30), st.data())
def test_numbers_are_read_whatever_their_widths_and_colours(tmp_path_factory, gains, data):
    steps, lines = np.cumsum(gains).tolist(), []
    for n, step in enumerate(steps):
        colour = data.draw(st.sampled_from(["", "\x1b[0m", "\x1b[38;2;180;60;0m"]))
        spelled = data.draw(st.sampled_from(["{}", "{:,}", "{:09}", "{:>9}"])).format(step)
        stamp = at(n + 0.5)[: data.draw(st.integers(21, 26))]
        lines.append(f"{colour}{stamp}{colour} step {colour}{spelled}{colour} loss {n / 7}")
    found = run_of(tmp_path_factory.mktemp("log"), lines).steps
    assert found["step"].tolist() == steps
    assert seconds(found["time"]) == [n + 0.5 for n in range(len(steps))]


def test_an_undated_copy_of_the_steps_lends_them_its_saves(tmp_path):
    undated = [f"iter {n}: loss 2, time 2000ms" for n in range(1, 101)]
    undated.insert(50, "saving checkpoint to out")
    steps = read(write(tmp_path, dated=titan_steps(step_times((0, 200))), out=undated)).steps
    assert (len(steps), steps["step"][steps["checkpoint"]].tolist()) == (100, [50])


def test_a_count_of_epochs_in_another_file_is_left_out(tmp_path):
    many, few = titan_steps(step_times((0, 200))), titan_steps([50, 100, 150])
    run = read(write(tmp_path, train=many, epochs=few))
    assert len(run.steps) == 100
    assert "train.log has far more" in run.notes[0]
