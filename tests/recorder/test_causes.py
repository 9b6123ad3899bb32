"""What the report makes of stacks."""

import pickle
from dataclasses import replace

import pandas as pd
import pytest
from pytest import approx
from recorder.scenes import BACKWARD, BARRIER, FORWARD, ITEM, LOADER, MAIN, OWN, SAVE, START, Job

from utilcard_widget import Run, Workload, analyze

IMPORT = "<built-in> in import"
TRAINER = "<lib>/transformers/trainer.py:1 in"
LIGHTNING = "<lib>/lightning/pytorch"
JAX = "<lib>/jax/_src"


def verdicts(report):
    stalls = report.stalls[["cause", "culprit", "where"]].astype(object)
    return stalls.where(stalls.notna(), None).to_numpy().tolist()


def lines(report):
    code = report.code.astype(object).where(report.code.notna(), None)
    return {(line.where, line.cause, line.device): line.seconds for line in code.itertuples()}


@pytest.mark.parametrize(
    ("others", "state"), [(BARRIER, "spin"), (ITEM, "spin"), (BACKWARD, "idle")]
)
def test_those_who_wait_for_a_save_are_in_checkpoint_write_and_the_saver_is_the_culprit(
    others, state
):
    run = Job().held_up(100, 184, SAVE, others=others, state=state).run()
    report = analyze(run, workload=Workload(usd_per_gpu_hour=3))
    assert verdicts(report) == [["Checkpoint write", "gpu 0", "train.py:212 in save"]]
    assert lines(report) == {("train.py:212 in save", "Checkpoint write", "gpu 0"): approx(84)}
    assert "Checkpoint write took 14%" in report.verdict
    assert "7 GPUs waited while gpu 0 ran train.py:212 in save" in report.verdict
    assert "gpu 0 ran train.py:212 in save; 7 GPUs" in report.stalls["evidence"].iloc[0]
    assert "may be" not in report.stalls["evidence"].iloc[0]
    (advice,) = report.advice.itertuples()
    assert "background at train.py:212 in save" in advice.action
    assert advice.saves_s == approx(84)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (f"{IMPORT};<lib>/torch/_dynamo/convert_frame.py:5 in <module>", "Imports"),
        (f"{IMPORT};job.py:9 in <module>", "Host-side stall"),
        (f"<lib>/torch/_dynamo/convert_frame.py:5 in __call__;{IMPORT}", "Compilation"),
        ("<lib>/torch/_dynamo/eval_frame.py:5 in compile_wrapper", "Host-side stall"),
        ("<lib>/huggingface_hub/file_download.py:1 in hf_hub_download", "Downloads"),
        ("<lib>/torch/utils/tensorboard/writer.py:1 in add_histogram", "Logging"),
        ("<lib>/wandb/agents/pyagent.py:1 in _run_job", "Host-side stall"),
        ("<lib>/wandb/sdk/wandb_run.py:1 in log", "Logging"),
        ("<lib>/wandb/sdk/data_types/image.py:1 in __init__", "Logging"),
        ("<lib>/wandb/integration/torch/wandb_torch.py:1 in log_tensor_stats", "Logging"),
        ("<lib>/mlflow/tracking/fluent.py:1 in log_metrics", "Logging"),
        ("<lib>/deepspeed/monitor/monitor.py:1 in write_events", "Logging"),
        ("<lib>/deepspeed/runtime/engine.py:1 in save_checkpoint", "Checkpoint write"),
        ("<lib>/deepspeed/runtime/engine.py:1 in save_16bit_model", "Checkpoint write"),
        ("<lib>/orbax/checkpoint/checkpoint_manager.py:1 in save", "Checkpoint write"),
        ("<lib>/triton/compiler/compiler.py:1 in compile", "Compilation"),
        ("<lib>/triton/runtime/build.py:1 in compile_module_from_src", "Compilation"),
        ("<lib>/triton/runtime/autotuner.py:1 in _bench", "Compilation"),
        ("<lib>/triton/runtime/autotuner.py:1 in run", "Host-side stall"),
        ("<lib>/jax/_src/compiler.py:1 in backend_compile_and_load", "Compilation"),
        (f"{JAX}/interpreters/partial_eval.py:1 in trace_to_jaxpr;net.py:4 in loss", "Compilation"),
        (f"{JAX}/interpreters/partial_eval.py:1 in trace_to_jaxpr_nounits", "Host-side stall"),
        (f"{JAX}/array.py:1 in _value", "Host sync"),
        (f"{JAX}/api.py:1 in block_until_ready", "Host sync"),
        ("<lib>/torch/_tensor_str.py:1 in __init__", "Host sync"),
        ("<built-in> in item", "Host sync"),
        ("<lib>/torch/serialization.py:1 in load", "Host-side stall"),
        ("<lib>/torch/utils/checkpoint.py:1 in checkpoint", "Host-side stall"),
        (f"{TRAINER} _maybe_log_save_evaluate", "Host-side stall"),
        (f"{TRAINER} evaluate;<lib>/torch/utils/data/dataloader.py:1 in __next__", "Evaluation"),
        (f"{LIGHTNING}/loops/evaluation_loop.py:1 in run;{SAVE}", "Checkpoint write"),
        ("train.py:5 in train_and_evaluate", "Host-side stall"),
        (f"{LOADER};data.py:3 in validate", "Data-loader starvation"),
        (f"{IMPORT};<built-in> in collect garbage", "Imports"),
        (f"{SAVE};<built-in> in collect garbage", "Garbage collection"),
    ],
)
def test_a_cause_is_named_only_by_the_frames_that_mean_it(frames, cause):
    report = analyze(Job(2, 200).during(80, 110, f"{MAIN};{frames}", "idle").run())
    line = [frame for frame in f"{MAIN};{frames}".split(";") if frame[0] != "<"][-1]
    assert verdicts(report) == [[cause, None, line]]
    assert line in report.advice["action"].iloc[0]


def test_code_that_fits_no_cause_keeps_the_counters_and_gets_its_line():
    report = analyze(Job().held_up(100, 160, OWN, by=3).run())
    assert verdicts(report) == [["Waiting on a rank", "gpu 3", "train.py:90 in upload"]]
    assert report.advice["action"].tolist() == [
        "Speed up train.py:90 in upload, or move it to a background thread."
    ]


@pytest.mark.parametrize("labels", [{}, {"job": "a"}])
def test_stacks_show_the_waits_that_utilisation_alone_hides(labels):
    run = Job().held_up(100, 160, SAVE, by=2, others=ITEM).run()
    samples = run.samples.drop(columns=["sm_active", "power_w"]).assign(**labels)
    report = analyze(replace(run, samples=samples))
    assert verdicts(report) == [["Checkpoint write", "gpu 2", "train.py:212 in save"]]
    assert report.idle_s == approx(60)
    assert len(report.jobs) == 1
    apart = analyze(replace(run, samples=samples, stacks=run.stacks.assign(rank=0)))
    assert apart.idle_s == approx(60 / 8)


@pytest.mark.parametrize(
    "frame",
    [
        "<lib>/deepspeed/runtime/zero/stage3.py:1 in step",
        "<lib>/deepspeed/comm/torch.py:1 in all_reduce",
        f"{JAX}/numpy/array_methods.py:1 in _item;{JAX}/core.py:1 in concrete_or_error",
    ],
)
def test_ranks_are_seen_to_wait_in_other_frameworks_too(frame):
    run = Job().held_up(100, 160, OWN, by=2, others=f"{MAIN};{frame}", state="idle").run()
    assert verdicts(analyze(run)) == [["Host-side stall", "gpu 2", "train.py:90 in upload"]]


def test_hosts_that_wait_for_spinning_gpus_are_not_blamed():
    logs = f"{MAIN};<lib>/torch/utils/tensorboard/writer.py:1 in add_scalar;<built-in> in cpu"
    job = Job().during(100, 160, ITEM, "spin").during(100, 160, logs, gpus=0)
    report = analyze(job.during(100, 160, OWN, gpus=1).run())
    assert verdicts(report) == [["Collective wait", None, "train.py:44 in step"]]
    assert {*report.code["cause"]} == {"Collective wait"}
    assert not report.advice["action"].str.contains("train.py").any()


def test_a_culprit_with_no_stack_is_not_explained_by_the_others():
    report = analyze(Job().held_up(100, 160, None, by=5, others=SAVE).run())
    assert verdicts(report) == [["Waiting on a rank", "gpu 5", None]]
    assert "gpu 5 gave no stack" in report.stalls["evidence"].iloc[0]
    assert report.code.empty


def test_what_the_user_declared_keeps_its_name():
    stall = {"start": START + pd.Timedelta("100s"), "duration": 60, "cause": "Export"}
    report = analyze(Job().held_up(100, 160, SAVE).run(), [stall])
    assert verdicts(report) == [["Export", "gpu 0", "train.py:212 in save"]]
    assert lines(report) == {("train.py:212 in save", "Export", "gpu 0"): approx(60)}


def test_a_stall_of_two_chores_is_shared_between_their_lines():
    report = analyze(Job().held_up(100, 160, SAVE).held_up(160, 200, OWN).run())
    assert report.stalls["cause"].tolist() == ["Checkpoint write"]
    assert report.code["seconds"].tolist() == approx([60, 40], abs=1)
    assert report.advice["saves_s"].sum() == approx(100)


def test_a_hang_shows_each_ranks_last_stack_with_the_odd_one_first():
    report = analyze(Job().held_up(200, 600, LOADER, by=6).run())
    finding = report.findings.set_index("kind").loc["last_stacks"]
    assert finding["device"] == "gpu 6"
    assert finding["sentence"].endswith(
        "gpu 6 ran data.py:12 in __getitem__; 7 GPUs waited at train.py:215 in save (barrier)."
    )
    assert "gpu 6 hangs at data.py:12" in report.advice["action"].iloc[0]


def test_a_loader_that_is_slow_in_every_step_takes_the_underfed_time_and_the_sync_none():
    report = analyze(Job().each_second([LOADER] * 5 + [FORWARD] + [ITEM] * 4, 45).run())
    line = "data.py:12 in __getitem__", "Data-loader starvation", None
    assert lines(report) == {line: approx(300)}
    assert report.budget.set_index("bucket")["seconds"]["Underfed"] == approx(300)
    (advice,) = report.advice.itertuples()
    assert ("num_workers" in advice.action, advice.saves_s) == (True, approx(300))


def test_a_line_is_charged_no_more_than_it_ran_and_none_where_the_gpu_was_fed():
    steps = [LOADER] + [FORWARD] * 9
    assert lines(analyze(Job(1).each_second(steps, 45).run())) == {
        ("train.py:40 in step", "Underfed", "gpu 0"): approx(240),
        ("data.py:12 in __getitem__", "Data-loader starvation", "gpu 0"): approx(60),
    }
    assert analyze(Job(1).each_second(steps, 98).run()).code.empty


def test_underfed_time_spent_waiting_for_a_peer_goes_to_the_peers_line():
    job = Job(2).each_second([BARRIER] * 5 + [FORWARD] * 5, 45)
    report = analyze(job.each_second([LOADER] * 5 + [FORWARD] * 5, 45, slice(1, 2)).run())
    line = "data.py:12 in __getitem__", "Data-loader starvation", "gpu 1"
    assert lines(report) == {line: approx(300)}


def test_a_narrowed_or_pickled_report_and_a_selection_hold_their_own_stacks():
    run = Job().held_up(100, 160, SAVE).held_up(300, 340, LOADER, by=2).run()
    report = analyze(run)
    part = report.between(130, 310)
    assert part.code["seconds"].tolist() == approx([30, 10])
    assert lines(pickle.loads(pickle.dumps(part))) == lines(part)
    stacks = report.select(report.stalls.index[1]).stacks.set_index("device")
    assert stacks.loc["gpu 2"].tolist() == [LOADER, approx(40)]
    assert stacks["stack"].value_counts().to_dict() == {BARRIER: 7, LOADER: 1}


def test_a_log_that_names_things_otherwise_still_gets_its_stacks_and_another_hosts_does_not():
    run = Job(2).held_up(100, 160, SAVE, by=1).run()
    cards = run.samples["device"].str.replace("gpu ", "card")
    renamed = replace(run, samples=run.samples.assign(group="NODE-A.example.org", device=cards))
    assert verdicts(analyze(renamed)) == [["Checkpoint write", "card1", "train.py:212 in save"]]
    hosts = run.samples["device"].str.replace("gpu ", "other-")
    elsewhere = analyze(replace(run, samples=run.samples.assign(group=hosts)))
    assert elsewhere.code.empty
    assert "stacks are left out" in " ".join(elsewhere.notes)


def test_with_no_samples_time_is_told_by_line_and_nothing_is_called_idle():
    run = Job(2).held_up(100, 160, SAVE).during(300, 330, OWN).run()
    marks = pd.DataFrame({"start": [300], "end": [330]}).apply(pd.to_timedelta, unit="s") + START
    report = analyze(Run(run.samples[:0], marks.assign(cause="Upload"), stacks=run.stacks))
    assert lines(report) == {
        ("train.py:40 in step", "Other code", None): approx(510),
        ("train.py:212 in save", "Checkpoint write", "gpu 0"): approx(60),
        ("train.py:90 in upload", "Upload", None): approx(30),
    }
    assert report.idle_s is None
    assert report.verdict == "Checkpoint write took 10% of 10 min: gpu 0 ran train.py:212 in save."


def test_with_no_samples_a_hang_still_shows_the_odd_rank():
    run = Job(4).held_up(500, 600, OWN, by=2).run()
    report = analyze(Run(run.samples[:0], stacks=run.stacks))
    assert report.verdict.startswith("For the last 1m 40s, the job stood still: gpu 2 ran train.py")


def test_counted_steps_go_on_after_a_restart_and_yield_to_the_jobs_own():
    def steps(first_s, counter):
        time = START + pd.to_timedelta(range(first_s, first_s + 100), "s")
        return pd.DataFrame({"time": time, "step": range(1, 101), "counter": counter})

    counted = pd.concat([steps(0, "a 1"), steps(1, "b 1"), steps(300, "a 2")])
    report = analyze(replace(Job(2).run(), steps=counted))
    assert report.run.steps["step"].tolist() == [*range(1, 201)]
    assert "restart" in " ".join(report.notes)
    stated = steps(0, None).eval("step = step + 5000")
    report = analyze(replace(Job(2).run(), steps=pd.concat([counted, stated])))
    assert report.run.steps["step"].min() == 5001


def test_with_no_gpu_and_no_known_cause_the_verdict_is_the_slowest_line():
    frames = ["train.py:9 in main;train.py:3 in tally"] * 3 + ["train.py:8 in main"]
    times = START + pd.to_timedelta(range(4), "s")
    stacks = pd.DataFrame({"time": times, "duration": 1.0, "device": "gpu 0", "stack": frames})
    report = analyze(Run(pd.DataFrame(), stacks=stacks))
    assert report.verdict == "The job spent 75% of 4 s at train.py:3 in tally."
