"""The lines of other trainers, and of home-made loops, beside the GPUs that ran them.

Each job takes three epochs of 100 steps of 2 s, from 100 s on, and pauses for 30 s between them.
"""

import pandas as pd
import pytest
from joblogs.made import START, at, samples, write

from utilcard_widget import analyze, read

GPUS = samples([(300, 330), (530, 560)], seconds=800, empty=[(0, 100), (760, 800)])
SAVE, EVALUATION, UNNAMED = "Checkpoint write", "Evaluation", "Host-side stall"
BAR = "%|██▌   | "


def logged(step, pause=""):
    lines = []
    for n in range(1, 301):
        epoch, i = divmod(n - 1, 100)
        run_s, epoch_s = 2 * n + 30 * epoch, 2 * i + 2
        said = {"n": n, "epoch": epoch, "i": i + 1, "run_s": run_s, "run_ms": 1000 * run_s}
        said |= {"now": at(100 + run_s), "then": at(129 + run_s)}
        for name, time_s in ("run", run_s), ("lap", epoch_s):
            said[name] = f"{time_s // 60:02}:{time_s % 60:02}"
        lines += [line.format(**said) for line in (step, pause * (n in (100, 200))) if line]
    return lines


@pytest.mark.parametrize(
    ("step", "pause", "cause"),
    [
        ("{now} Epoch [{epoch}/3], Step [{i}/100], Loss: 0.3", "{then} Val Loss: 0.4", EVALUATION),
        ("{now} Epoch {epoch}/3, Batch {i}/100, Loss: 0.3", "{then} - val_loss: 0.4", EVALUATION),
        ("{now} epoch {epoch} batch {i} loss 0.3", "{then} Model saved to a.pt", SAVE),
        ("{now} accumulation step 4 | global step {n} | loss 2", "{now} Evaluating...", EVALUATION),
        ("{now} Train: [{epoch}/3][{i}/100]\teta 0:01:00\t time 2.0 (2.0)\tloss 6.9", "", UNNAMED),
        ("{now} Training  [{n:6}/300]  eta: 0:10:00  total_loss: 12 (12)", "", UNNAMED),
        ('{now} | train_inner | {{"loss": "7.1", "num_updates": "{n}"}}', "", UNNAMED),
        ("{now} loss = 2.1, step = {n} (2.0 sec)", "{now} Saving checkpoints for {n} into a", SAVE),
        ("{now} step {n} loss 2, time 20 ms", "{now} Saving models and states.", SAVE),
        ("step {n} | loss 2.1 | elapsed 0:{run}", "", UNNAMED),
        ("step {n} | loss 2.1 | time {run_s}.0s", "", UNNAMED),
        ("step {n} | loss 2.1 | time {run_ms} ms", "", UNNAMED),
        (  # Accelerate
            f"\rSteps: 50{BAR}{{n}}/300 [{{run}}<01:10,  2.00s/it]",
            "{now} - INFO - Saving current state to out\n{then} - INFO - Saved state to out",
            SAVE,
        ),
        (  # Lightning
            f"\rEpoch {{epoch}}: 50{BAR}{{i}}/100 [{{lap}}<01:10,  0.50it/s, val_loss=0.3]",
            f"Validation DataLoader 0: 100{BAR}15/15 [00:30<00:00,  0.50it/s]\r"
            f"Epoch {{epoch}}: 100{BAR}100/100 [03:50<00:00,  0.43it/s, val_loss=0.3]",
            EVALUATION,
        ),
    ],
)
def test_steps_land_on_the_samples_and_their_pauses_are_named(tmp_path, step, pause, cause):
    report = analyze(write(tmp_path, GPUS, train=logged(step, pause)))
    steps = report.run.steps
    assert steps["step"].tolist() == [*range(1, 301)]
    ends_s = (steps["time"].iloc[[0, -1]] - START).dt.total_seconds()
    assert ends_s.tolist() == pytest.approx([102, 760], abs=2)
    assert report.stalls["cause"].tolist()[1:3] == [cause] * 2
    assert "step_s" not in steps  # None of these lines says how long a step took.
    assert report.findings.empty


@pytest.mark.parametrize(
    "step",
    [
        "iter {n}: loss 3.2, time 2000.00ms, mfu 35.1%",  # nanoGPT
        "step {n:4}/300 | loss 9.1 (+nanz)| lr 8.57e-07 | 2000.00 ms | 50.1% bf16 MFU",  # llm.c
        "Epoch 1 | iter {n} step {n} | loss train: 1.2, val: n/a | iter time: 2000.00 ms",  # LitGPT
        "completed step: {n}, seconds: 2.000, TFLOP/s/device: 150.1, loss: 9.1",  # MaxText
        "Epoch: [{epoch}]  [{i:3}/100]  eta: 0:03:00  loss: 6.9 (6.9)  time: 2.0000  data: 0.01",
        "Epoch: [{epoch}][{i:3}/100]\tTime  2.000 ( 2.010)\tData  0.000 ( 0.100)\tLoss 6.9e+00",
        "step {n} | loss 2.1 | step time 2.0s",
    ],
)
def test_a_log_with_no_clock_adds_up_the_lengths_of_its_steps(tmp_path, step):
    run = read(write(tmp_path, train=logged(step)))
    assert run.steps[["step", "elapsed_s"]].values.tolist() == [[n, 2 * n] for n in range(1, 301)]
    assert run.stalls.empty


def test_a_crash_that_begins_on_the_bars_line_and_resumes_again_and_again(tmp_path):
    lines = []
    for attempt in range(4):
        first = 40 * attempt
        bars = (f"\r50{BAR}{first + n}/900 [00:{n:02}<01:10,  1.00s/it]" for n in range(1, 51))
        lines += [
            f"{at(100 * attempt)} >>   Resuming training from checkpoint with global step {first}",
            "".join(bars) + "Traceback (most recent call last):",
            "RuntimeError: boom",
        ]
    run = read(write(tmp_path, train=lines))
    assert run.steps["step"].tolist() == [40 * a + n for a in range(4) for n in range(1, 51)]
    assert run.incidents["text"].tolist() == ["The job crashed with RuntimeError."] * 4


def test_jax_runs_out_of_memory(tmp_path):
    error = "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate"
    report = analyze(write(tmp_path, train=[*logged("{now} step {n} loss 2"), error]))
    assert report.advice["action"].iloc[0].startswith("Make the job fit in memory")


def test_a_name_that_every_checkpoint_repeats_is_noted_once(tmp_path):
    for name in "checkpoint-20", "checkpoint-40":
        write(write(tmp_path, GPUS) / name, config=["some", "words", "or", "other"])
    assert [note.partition(":")[0] for note in read(tmp_path).notes] == ["Left out config.log"]


@pytest.mark.parametrize(
    "step",
    [
        f"Epoch 1: 50{BAR}{{n}}/300 [{{run}}<01:00, 0.5it/s, loss=0.3, batch=32]",
        f"Training (packed): 50{BAR}{{n}}/300 [{{run}}<01:00, 0.5it/s, loss=0.3]",
        "{now} Epoch 1 [{n}/300] batch: 32 loss 0.4",
        "{now} Epoch: [0][{n}/300] ms/batch 45.0 Loss 0.4",
        "{now} | avg step: 45.0 ms | iter {n} | loss 0.5",
        "{now} [resume_train.py:12] step {n} lr 0.1",
        "{now} /checkpoint/me/run1 step {n} lr 0.1",
        "{now} {{'loss': 0.4, 'step': {n}.0}}",
    ],
)
def test_other_numbers_and_words_on_a_line_do_not_displace_its_step(step, tmp_path):
    assert read(write(tmp_path, train=logged(step))).steps["step"].tolist() == [*range(1, 301)]


def test_a_table_of_steps_is_timed_by_our_own_column_before_another():
    steps = pd.DataFrame({"step": range(1, 51), "elapsed_s": range(2, 102, 2), "runtime": 9.5})
    with_both, alone = (analyze(GPUS, steps=one) for one in (steps, steps.iloc[:, :2]))
    pd.testing.assert_frame_equal(with_both.run.steps, alone.run.steps)
