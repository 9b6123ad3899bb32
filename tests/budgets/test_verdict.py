"""What is said first, and what is worth saying at all."""

import numpy as np
import pandas as pd
import pytest
from budgets.scenes import log, stall

from utilcard_widget import TelemetryError, Workload, analyze, compare, demo


def kinds(report):
    return report.findings["kind"].tolist()


@pytest.mark.parametrize(
    ("path", "pinned"),
    [
        ("runs/h100x4-pinned-clock.csv.gz", "gpu 0"),
        ("runs/h100x4-short-waits.csv.gz", "gpu 0"),
        ("logs/real/h100x4-training.csv", "gpu 3"),
    ],
)
def test_a_pinned_clock_is_sized_and_outranks_gpus_that_were_late_once(path, pinned, shared):
    report = analyze(shared / path)
    slow = report.findings.set_index("kind").loc["slow"]
    assert slow["device"] == pinned and "pinned" in slow["sentence"]
    assert 0.04 < slow["seconds"] / report.budget["seconds"][0] < 0.06
    (about_a_gpu,) = report.advice["action"][report.advice["action"].str.contains("gpu ")][:1]
    assert f"Unpin the clock of {pinned}" in about_a_gpu
    assert not report.advice["action"].str.contains("cooling|Look into").any()
    assert [name for name in report.devices["device"] if name in report.verdict] == [pinned]


@pytest.mark.parametrize("name", ["no-memory-column", "stalls-around-a-gap"])
def test_stalls_at_the_edges_or_across_a_gap_do_not_recur(name, shared):
    assert "recurring" not in kinds(analyze(shared / f"cases/verdicts/{name}.csv"))


def test_idling_all_but_an_hour_a_day_is_neither_a_checkpoint_nor_a_hang():
    time_s = np.arange(0, 6 * 86_400, 60)
    busy = time_s % 86_400 < 3600
    report = analyze(
        pd.DataFrame({"time": time_s, "device": "gpu 0", "gpu_util": 95 * busy, "memory_gb": 40})
    )
    assert "checkpoint" not in report.summary
    assert not report.advice["action"].str.contains("hangs").any()


def test_a_real_hang_is_still_called_one():
    report = analyze(demo("hang", samples=2000))
    assert "hangs" in report.advice["action"][0]


def test_unused_gpus_are_priced_with_the_rest(shared):
    report = analyze(
        shared / "logs/real/mi300x8-usage.csv", workload=Workload(usd_per_gpu_hour=2.5)
    )
    assert "of $15.31); Unused GPUs took 88% ($13.39)" in report.verdict


def test_a_job_cannot_be_smaller_than_the_gpus_that_work_in_its_log():
    with pytest.raises(TelemetryError, match="devices is 4, but 8 GPUs work"):
        analyze(demo("healthy", devices=8), workload=Workload(devices=4))


def test_steps_that_all_miss_the_window_get_a_note():
    samples = pd.DataFrame({"time": range(100), "device": "gpu 0", "gpu_util": 95})
    report = analyze(samples, steps={"time": [3700, 3710], "step": [1, 2]})
    assert any("1 h or more after the samples" in note for note in report.notes)


def test_a_comparison_keeps_the_notes_of_both_sides():
    samples = pd.DataFrame({"time": [*range(100), 99], "device": "gpu 0", "gpu_util": 95})
    notes = compare(analyze(samples), analyze(samples)).notes
    assert sum("1 row" in note for note in notes) == 2


@pytest.mark.parametrize(("end", "share"), [(999, ">99%"), (1000, "100%"), (1, "<1%")])
def test_a_part_of_the_time_reads_as_neither_none_nor_all_of_it(end, share):
    report = analyze(log(1000), [stall(0, end, "Evaluation")])
    assert report.verdict == f"Evaluation took {share} of the GPU time."


def test_a_cost_that_rounds_to_nothing_is_not_called_free():
    report = analyze(log(1000), [stall(0, 1, "Evaluation")], workload=Workload(usd_per_gpu_hour=1))
    assert "(<$0.01 of $1.11)" in report.verdict


def test_advice_says_why_its_share_is_less_than_the_budgets(shared):
    report = analyze(shared / "traces/resnet50-workers4")
    assert "Kernel-launch overhead took 19%" in report.verdict
    assert report.advice["evidence"][0].startswith(
        "Besides the 4.3% that other advice covers, Kernel-launch overhead took 14.5% of the time"
    )


def clocked(start, slow=None, mhz=1900.0, **changes):
    """A job of 200 s, and 100 s of empty GPUs after it."""
    samples = log(300, gpu_util=("time >= 200", 0), power_w=("time >= 200", 70)).assign(**changes)
    samples.loc[samples["time"] >= 200, "memory_gb"] = 0
    clock_mhz = np.where(samples["n"] == slow, 0.7 * mhz, mhz)
    return samples.assign(time=samples["time"] + start, sm_clock_mhz=clock_mhz)


def test_a_slow_gpu_costs_only_the_job_in_which_it_was_slow():
    jobs = [
        clocked(300 * n, memory_gb=60.0 - n % 2 * 40, slow=1 if n == 2 else None) for n in range(5)
    ]
    report = analyze(pd.concat(jobs))
    assert len(report.jobs) == 5
    slow = report.findings.set_index("kind").loc["slow"]
    assert slow[["device", "cause"]].tolist() == ["gpu 1", "Pinned clock"]
    assert slow["seconds"] == pytest.approx(200 * 0.3 / 3)


def test_a_gpu_is_not_slow_for_running_another_job_at_another_clock():
    heavy = clocked(300, mhz=1400.0, memory_gb=45.0).query("n == 0")
    empty = clocked(300, gpu_util=0, memory_gb=0.0, power_w=70).query("n > 0")
    report = analyze(pd.concat([clocked(0), heavy, empty]))
    assert len(report.jobs) == 2 and "slow" not in kinds(report)


def test_lone_gpus_that_work_side_by_side_are_each_others_peers():
    samples = log(600, 8).assign(sm_clock_mhz=lambda rows: np.where(rows["n"] == 3, 1400, 1900))
    samples.loc[samples.eval("0 <= time - 70 * n - 30 < 20"), ["gpu_util", "power_w"]] = 0, 90
    report = analyze(samples)
    assert len(report.jobs) == 8
    assert report.findings.query("kind == 'slow'")["device"].tolist() == ["gpu 3"]


def test_a_starved_gpu_holds_its_job_though_the_log_has_no_memory():
    starved = log(1000, 1, gpu_util=("time % 100 >= 5", 0)).drop(columns=["memory_gb", "power_w"])
    assert analyze(starved.query("time < 905")).capacity.occupied_pct == pytest.approx(100)
    ended = log(1000, 1, gpu_util=("time >= 600", 0)).drop(columns=["memory_gb", "power_w"])
    assert analyze(ended).capacity.occupied_pct == pytest.approx(60)


@pytest.mark.parametrize(
    ("lost_s", "first"), [(40, "Evaluate less often"), (4, "Check the cooling")]
)
def test_throttling_of_unknown_cost_outranks_only_a_small_loss(lost_s, first):
    report = analyze(log(100, 1).assign(throttle=0x20), [stall(10, 10 + lost_s, "Evaluation")])
    assert len(report.advice) == 2 and report.advice["action"][0].startswith(first)


def test_the_verdict_says_which_stage_is_heavy(shared):
    verdict = analyze(shared / "runs/pipeline-slow-stage").verdict
    assert verdict.endswith("the last pipeline stage of 4 (rank 6 and rank 7) has too much work.")
