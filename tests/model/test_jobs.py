"""A job's figures are its own, whatever else the log holds."""

import gc
import pickle
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from view.cards import exported

from utilcard_widget import Run, TelemetryError, UtilCard, Workload, analyze, demo
from utilcard_widget.cli.main import main

PRICED = Workload(usd_per_gpu_hour=3.6)
SCENARIOS = ["startup", "checkpoint", "hidden_wait", "loader", "hang", "lost_scrapes"]


def steady(job, start, end, gpus=range(4), util=95, power=650, memory=60, node="a", period=10):
    return pd.DataFrame(
        [
            (time, node, f"gpu {gpu}", job, util, power, memory)
            for time in range(start, end, period)
            for gpu in gpus
        ],
        columns=["time", "group", "device", "job", "gpu_util", "power_w", "memory_gb"],
    )


def log(*frames):
    return pd.concat(frames, ignore_index=True)


def seconds(report):
    return report.budget.set_index("bucket")["seconds"].to_dict()


def cluster(seed):
    """Jobs of any size, load and fate, side by side and one after another, in any row order."""
    rng, free_at, frames = np.random.default_rng(seed), {}, []
    for number in range(rng.integers(2, 6)):
        scenarios = [name for name in SCENARIOS if rng.random() < 0.3] or "healthy"
        size, node = int(rng.choice([1, 2, 4, 8])), f"node-{rng.integers(2)}"
        samples = demo(scenarios, devices=size, samples=150, period_s=5, seed=seed + number).samples
        at_s = (samples["time"] - samples["time"].min()).dt.total_seconds()
        start_s = free_at.get(node, 0) + rng.choice([0, 0, 40, 90_000])
        free_at[node] = start_s + 750
        frames.append(
            samples[["device", "gpu_util", "memory_gb", "power_w"]].assign(
                time=start_s + at_s + rng.uniform(0, 0.2, len(at_s)),
                group=node,
                job=f"job-{number}",
                user=f"user-{number % 2}",
                gpu_util=samples["gpu_util"] * rng.uniform(0.3, 1),
                device=samples["device"].astype(str),
            )
        )
    return log(*frames).sample(frac=1, random_state=seed)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_a_job_has_the_same_figures_alone_as_among_any_others(seed):
    samples = cluster(seed)
    whole = analyze(samples, workload=PRICED)
    assert sorted(whole.jobs.index) == sorted(samples["job"].unique())
    assert whole.jobs["lost_gpu_hours"].is_monotonic_decreasing
    for name, rows in samples.groupby("job"):
        alone, among = analyze(rows, workload=PRICED), whole.jobs.loc[name]
        assert whole.job(name).to_dict() == alone.to_dict()
        own = alone.jobs.loc[name]
        same = own.index.difference(["start_s", "end_s", "culprit"])
        assert among[same].to_dict() == pytest.approx(own[same].to_dict())
        assert among["start_s"] == pytest.approx(rows["time"].min() - samples["time"].min())
        assert (among["culprit"] or "").endswith(own["culprit"] or "")
        assert own["usd"] == pytest.approx(alone.capacity.usd)
    assert whole.budget["percent"].sum() == 100
    assert whole.budget["seconds"].sum() == pytest.approx(whole.duration_s)
    assert whole.capacity.usd == pytest.approx(whole.jobs["usd"].sum(), rel=0.005)
    assert len(whole.stalls) == sum(len(whole.job(name).stalls) for name in whole.jobs.index)
    for stall in whole.stalls.index:
        assert whole.select(stall).samples["job"].nunique() == 1


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.floats(0.05, 0.95))
def test_the_parts_of_a_window_of_several_jobs_add_up(seed, share):
    whole = analyze(cluster(seed))
    parts = whole.between(0, share * whole.duration_s), whole.between(share * whole.duration_s, 1e9)
    for bucket, total_s in seconds(whole).items():
        parts_s = sum(seconds(part).get(bucket, 0) for part in parts)
        assert parts_s == pytest.approx(total_s, abs=whole.period_s)
    assert {*parts[0].stalls.index, *parts[1].stalls.index} == {*whole.stalls.index}
    assert all(part.summary and part.to_dict() for part in parts)


@pytest.mark.parametrize("load", [{"util": 30, "power": 200}, {"util": 95, "power": 220}])
def test_a_lighter_job_that_follows_has_no_stall(load):
    report = analyze(log(steady("a", 0, 1000), steady("b", 1000, 2000, **load)))
    assert report.stalls.empty
    assert report.jobs.loc["a", "lost_gpu_hours"] == 0


def test_an_open_stall_ends_with_its_job():
    samples = log(steady("a", 0, 1000), steady("b", 1000, 2000))
    run = analyze(samples).run
    run = type(run)(run.samples, pd.DataFrame({"start": [900], "cause": "Save", "job": "a"}))
    report = analyze(run)
    assert report.stalls["end_s"].tolist() == [1000]
    assert report.jobs["cause"].to_dict() == {"a": "Save", "b": None}


def test_a_stall_declared_for_all_is_one_stall_charged_to_each():
    samples = log(steady("a", 0, 1000), steady("b", 0, 1000, node="b"))
    report = analyze(samples, [{"start": 100, "duration": 50, "cause": "Storage outage"}])
    assert report.stalls["charged_s"].tolist() == [50]
    assert len(report.select(report.stalls.index[0]).devices) == 8
    assert report.jobs["lost_gpu_hours"].tolist() == pytest.approx([200 / 3600] * 2)


def test_a_stall_of_a_job_that_the_samples_lack_is_an_error():
    samples = log(steady("a", 0, 1000), steady("b", 1000, 2000))
    with pytest.raises(TelemetryError, match="job 'c'"):
        analyze(samples, [{"start": 100, "duration": 50, "cause": "Save", "job": "c"}])


@pytest.mark.parametrize("labelled", [True, False])
def test_each_job_counts_its_own_steps(labelled):
    samples = log(steady("a", 0, 1000), steady("b", 0, 1000, node="b"))
    times = np.arange(10, 1000, 10)
    steps = log(
        pd.DataFrame({"time": times, "step": range(99), "job": "a"}),
        pd.DataFrame({"time": times + 3, "step": range(5000, 5099), "job": "b"}),
    )
    report = analyze(samples if labelled else samples.drop(columns="job"), steps=steps)
    assert (report.capacity.finished_steps, report.capacity.accepted_pct) == (196, 100)
    if labelled:
        assert report.job("b").capacity.finished_steps == 98


def test_an_empty_gpu_is_no_jobs_unless_a_job_holds_it():
    empty = {"util": 0, "power": 70, "memory": 0}
    samples = log(
        steady("a", 0, 900, range(2)),
        steady("a", 0, 900, [2], **empty),
        steady("b", 0, 300, [3]),
        steady(None, 300, 900, [3], **empty),
    )
    report = analyze(samples)
    assert seconds(report) == pytest.approx({"Compute": 525, "Unused": 225, "No job": 150})
    assert report.jobs.loc["a", ["cause", "lost_pct"]].tolist() == [
        "Unused",
        pytest.approx(100 / 3),
    ]
    assert report.jobs.loc["b", "lost_pct"] == 0


def test_the_silence_between_two_runs_is_not_priced():
    samples = log(steady(None, 0, 1000), steady(None, 86_400, 87_400, util=45))
    report = analyze(samples.drop(columns="job"), workload=PRICED)
    assert report.jobs["usd"].tolist() == pytest.approx([4, 4])
    assert report.jobs["lost_pct"].tolist() == pytest.approx([50, 0])
    assert report.capacity.usd == report.costs["usd"].sum() == pytest.approx(8)
    assert report.job(report.jobs.index[0]).duration_s == 1000
    assert report.between(2000, 3000).budget["bucket"].tolist() == ["Compute", "No data"]


def test_an_outage_of_the_logger_stays_in_its_job_and_is_priced():
    samples = log(steady("a", 0, 1000), steady("a", 4600, 5600))
    for report in (analyze(s, workload=PRICED) for s in (samples, samples.drop(columns="job"))):
        assert report.jobs["usd"].tolist() == [pytest.approx(22.4)]


def test_a_job_does_not_hold_a_gpu_while_another_is_seen_on_it():
    samples = log(steady("a", 0, 1000), steady("b", 1000, 2000), steady("a", 2000, 3000))
    assert (analyze(samples).jobs["gpu_hours"] * 900).to_dict() == pytest.approx(
        {"a": 2000, "b": 1000}
    )


@pytest.mark.parametrize("labelled", [True, False])
def test_short_lived_devices_cost_no_more_than_their_samples(labelled):
    pod, poll = np.divmod(np.arange(1760 * 60), 60)
    samples = pd.DataFrame(
        {"time": (pod // 8 * 60 + poll) * 10, "device": pod.astype(str), "gpu_util": 45.0}
    ).assign(**({"job": pod // 8} if labelled else {}))
    report = analyze(samples, workload=PRICED)
    assert report.capacity.usd == pytest.approx(1056)
    assert report.jobs["lost_usd"].sum() == pytest.approx(528)
    assert report.mean_occupancy_pct == pytest.approx(45)


def test_a_logger_that_is_restarted_slower_leaves_no_gap():
    fast, slow = steady(None, 0, 600, period=1), steady(None, 600, 4200, util=45)
    report = analyze(log(fast, slow).drop(columns="job"))
    assert seconds(report) == pytest.approx({"Compute": 2400, "Underfed": 1800})


def test_an_unknown_job_is_named_with_those_that_there_are():
    with pytest.raises(TelemetryError, match=r"No job is called 'c'.*'a'"):
        analyze(steady("a", 0, 100)).job("c")


@pytest.mark.parametrize("data", [demo(), cluster(3)], ids=["one job", "several"])
def test_a_report_pickles_and_is_freed_at_once(data):
    report = analyze(data, workload=PRICED)
    for each in report, report.between(100, 600):
        assert pickle.loads(pickle.dumps(each)).to_dict() == each.to_dict()
    report.select(report.stalls.index[0]).devices  # noqa: B018
    gc.collect()
    gc.disable()
    try:
        window = report._window
        alive = [weakref.ref(held) for held in (report, window, window.grid, window.run.samples)]
        del report, window, each
        assert [held() for held in alive] == [None] * 4
    finally:
        gc.enable()


def test_nothing_done_to_its_tables_changes_a_report():
    report = analyze(demo())
    before, first = report.to_dict(), report.stalls.index[0]
    stalls = report.stalls
    stalls["duration_s"] = 0
    for table, column in (report.budget, "seconds"), (report.run.samples, "gpu_util"):
        table.loc[:, column] = 0.0
    report.notes.append("edited")
    assert report.select(first).stall.name == first
    assert report.to_dict() == before


def test_work_with_no_label_between_labelled_jobs_is_a_job_for_that_time_only():
    empty = {"util": 0, "power": 70, "memory": 0}
    samples = log(
        *(steady(None, 0, 1000), steady("a", 1000, 3000), steady(None, 3000, 4000, **empty)),
        *(steady(None, 0, 1000, node="b"), steady("b", 1000, 4000, node="b")),
    )
    report = analyze(samples)
    assert sorted(report.jobs["gpu_hours"] * 3600) == pytest.approx([8000, 8000, 12_000])
    assert report.jobs["lost_gpu_hours"].sum() == 0
    assert seconds(report) == pytest.approx({"Compute": 3500, "No job": 500})


@pytest.mark.parametrize("labelled", [True, False])
def test_a_job_in_a_narrower_window_keeps_its_name_and_its_verdicts(labelled):
    samples = cluster(3) if labelled else cluster(3).drop(columns=["job", "user"])
    whole = analyze(samples)
    stall = whole.longest_stall
    part = whole.between(stall["start_s"] + 5, stall["end_s"] - 5)
    assert {*part.jobs.index} <= {*whole.jobs.index}
    causes = {cause for name in part.jobs.index for cause in part.job(name).stalls["cause"]}
    assert stall["cause"] in causes <= {*part.stalls["cause"]}


def test_steps_that_start_afresh_with_the_next_job_are_not_a_rollback():
    empty = steady(None, 1000, 3000, util=0, power=70, memory=0)
    samples = log(steady(None, 0, 1000), empty, steady(None, 3000, 4000, memory=20))
    times = np.r_[0:1000:10, 3000:4000:10]
    report = analyze(samples.drop(columns="job"), steps={"time": times, "step": times % 3000 // 10})
    assert (report.capacity.finished_steps, report.capacity.accepted_pct) == (198, 100)


def test_a_gpu_under_two_labels_at_once_is_budgeted_once():
    report = analyze(log(steady("a", 0, 900, util=30), steady("b", 0, 900, util=30)))
    assert seconds(report) == pytest.approx({"Compute": 300, "Underfed": 600})


def test_one_label_on_two_days_does_not_price_the_night():
    samples = log(steady("a", 0, 1000, util=45), steady("a", 86_400, 87_400, util=45))
    report = analyze(samples, workload=PRICED)
    assert (report.capacity.usd, report.idle_pct) == pytest.approx((8, 50))


def test_two_users_never_share_a_job():
    samples = log(steady("ada", 0, 1000), steady("bo", 1000, 2000, util=45))
    jobs = analyze(samples.rename(columns={"job": "user"})).jobs
    assert jobs.set_index("user")["lost_pct"].to_dict() == pytest.approx({"bo": 50, "ada": 0})


def test_a_stall_that_ended_with_its_job_is_not_still_open():
    idle = steady("a", 1000, 2000, util=0, power=100)
    report = analyze(log(steady("a", 0, 1000), idle, steady("b", 2000, 3000)))
    assert report.stalls["ongoing"].tolist() == [False]
    assert "The most was lost in a" in report.advice["evidence"][0]


def test_what_is_for_one_job_asks_for_one():
    samples = log(steady("a", 0, 1000, range(2)), steady("b", 0, 1000, node="b"))
    report = analyze(samples, workload=Workload(devices=2))
    assert report.job("a").capacity.occupied_pct == 100
    with pytest.raises(TelemetryError, match="for one job"):
        report.checkpoint_plan(mttf_h=100, checkpoint_s=10)


def test_in_a_mixed_fleet_each_job_has_its_own_gpus_peak():
    samples = log(
        steady("a", 0, 1000).assign(gpu_model="NVIDIA H100 80GB HBM3"),
        steady("b", 0, 1000, node="b").assign(gpu_model="NVIDIA A100-SXM4-80GB"),
    )
    report = analyze(samples, workload=Workload(flops_per_step=1e12))
    assert [report.job(name).capacity.peak_tflops for name in "ab"] == [989, 312]


def test_a_real_sweep_has_a_job_for_each_run_and_no_trivial_culprit(shared):
    jobs = analyze(sorted(shared.glob("runs/*.csv.gz"))).jobs
    assert len(jobs) == 5
    assert jobs.loc[jobs.index.str.contains("h100x4"), "culprit"].tolist() == [None, None]


def steps_over(start, end, count=100):
    return pd.DataFrame({"time": np.linspace(start, end, count + 1), "step": range(count + 1)})


def test_a_user_column_that_is_blank_while_idle_keeps_the_steps():
    idle = steady(None, 0, 60, util=0, memory=0, power=70)
    samples = log(idle, steady(None, 60, 600).assign(user="ann")).drop(columns="job")
    assert analyze(samples, steps=steps_over(60, 590)).capacity.finished_steps == 100


def test_a_hang_stays_open_though_another_hosts_log_is_a_little_longer():
    hung = log(steady("b", 0, 300), steady("b", 300, 1100, util=0, power=80))
    assert analyze(log(hung, steady("a", 0, 1200, node="z"))).stalls["ongoing"].tolist() == [True]
    assert analyze(log(hung, steady("a", 1100, 1200))).stalls["ongoing"].tolist() == [False]


def test_a_workload_that_fits_no_job_is_refused():
    two = log(steady("a", 0, 600), steady("b", 600, 1200))
    steps = log(steps_over(0, 590), steps_over(600, 1190))
    with pytest.raises(TelemetryError, match="over 100% is impossible"):
        analyze(two, steps=steps, workload=Workload(flops_per_step=1e18, peak_tflops=1000))


def test_a_requeued_job_is_not_charged_for_the_one_that_ran_in_its_place():
    samples = log(steady("a", 0, 100), steady("b", 100, 200), steady("a", 200, 300))
    stalls = [{"start": 120, "end": 180, "cause": "Evaluation"}]
    report = analyze(samples, stalls, steps=steps_over(105, 195, 9), workload=PRICED)
    assert report.jobs["lost_usd"].to_dict() == pytest.approx({"a": 0, "b": 0.24})
    assert report.job("b").capacity.finished_steps == 9


def test_busy_gpus_whose_label_slips_are_not_empty():
    samples = steady("a", 0, 1800, period=60)
    samples.loc[samples["time"].between(600, 660), "job"] = None
    assert seconds(analyze(samples)) == pytest.approx({"Compute": 1680, "No data": 120})


def test_the_time_between_two_jobs_has_no_data_and_no_stall_is_charged_there(tmp_path):
    samples = log(steady("a", 0, 300), steady("b", 5000, 5300))
    report = analyze(samples, [{"start": 1000, "end": 2000, "cause": "Restart"}])
    assert "In no job's time, and so not charged: 1 stall." in report.notes
    gap = analyze(samples).between(1000, 2000)
    assert (gap.verdict, gap.idle_pct) == ("There is no data in this window.", None)
    UtilCard(gap).to_html(tmp_path / "gap.html")
    assert gap.verdict in (tmp_path / "gap.html").read_text()


def test_a_short_log_whose_job_column_is_blank_keeps_its_rows():
    assert seconds(analyze(steady(None, 0, 20))) == {"Compute": 20}


def test_a_snapshot_of_several_jobs_has_no_share_that_they_held():
    report = analyze(log(steady("a", 0, 1), steady("b", 0, 1, node="b")))
    assert report.to_dict()["capacity"]["occupied_pct"] is None


def unlabelled(seed):
    """Jobs that follow each other on any of four GPUs, each with a stall and a silence."""
    rng, free_at, frames = np.random.default_rng(seed), np.zeros(4, int), []
    for _ in range(rng.integers(2, 5)):
        gpus = rng.choice(4, rng.integers(1, 5), replace=False)
        start = free_at[gpus].max() + rng.choice([0, 10, 300])
        free_at[gpus] = end = start + rng.choice([10, 100, 600, 2000])
        rows = steady(
            None, start, end, gpus, rng.choice([5, 30, 95]), memory=rng.choice([0, 20, 40])
        )
        idle, silent = (rows["time"].between(*np.sort(rng.uniform(start, end, 2))) for _ in "ab")
        rows.loc[idle, ["gpu_util", "power_w"]] = 0, 70
        frames.append(rows[~silent | (rows["device"] != f"gpu {gpus[0]}")])
    return log(*frames).drop(columns="job")


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_an_inferred_jobs_report_has_the_figures_of_its_row(seed):
    stalls = [{"start": 50, "duration": 200, "cause": "Evaluation"}]
    whole = analyze(unlabelled(seed), stalls, workload=PRICED)
    figures = ["gpus", "usd", "lost_usd", "lost_pct"]
    for name, row in whole.jobs.iterrows():
        job = whole.job(name)
        assert job.jobs.loc[name, figures].tolist() == pytest.approx(row[figures].tolist())
        assert pickle.loads(pickle.dumps(job)).to_dict() == job.to_dict()


def test_a_real_jobs_report_has_its_own_rows_and_its_rows_cost(shared):
    whole = analyze(shared / "logs/real/mi300x8-usage.csv", workload=PRICED)
    for name, row in whole.jobs.iterrows():
        job = whole.job(name)
        assert job.capacity.usd == pytest.approx(row["usd"])
        assert len(job.run.samples) == job.devices["samples"].sum() < len(whole.run.samples) / 8


def test_a_job_with_one_sample_has_the_budget_that_it_is_priced_by():
    whole = analyze(log(steady("a", 0, 100), steady("b", 100, 110, util=45)), workload=PRICED)
    for job in whole.job("b"), pickle.loads(pickle.dumps(whole.job("b"))):
        assert seconds(job) == pytest.approx({"Compute": 5, "Underfed": 5})
        assert job.capacity.usd == whole.jobs.loc["b", "usd"] == pytest.approx(0.04)


def test_a_requeued_jobs_report_does_not_price_the_time_that_another_had():
    samples = log(steady("a", 0, 1000), steady("b", 1000, 2000), steady("a", 2000, 3000))
    assert analyze(samples, workload=PRICED).job("a").capacity.usd == pytest.approx(8)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("kind", "at", "owner"),
    [
        ("crash", 1020, 0),
        ("crash", 1050, 0),
        ("crash", 1200, 1),
        ("crash", 2020, 1),
        ("xid", 1050, 1),
    ],
)
def test_a_crash_just_after_a_hand_over_is_that_of_the_job_that_ended(kind, at, owner, labelled):
    empty = steady(None, 1000, 1040, util=0, power=70, memory=0)
    samples = log(steady("a", 0, 1000), empty, steady("b", 1040, 2000, memory=20))
    fault = pd.DataFrame(
        {"time": [at], "kind": kind, "group": "a", "device": None, "text": "Bang."}
    )
    whole = analyze(Run(samples if labelled else samples.drop(columns="job"), incidents=fault))
    names = whole.jobs.sort_values("start_s").index
    assert [len(whole.job(name).incidents) for name in names] == [1 - owner, owner]


def test_the_budget_is_shown_in_the_verdicts_shares(tmp_path, capsys):
    samples = log(steady("a", 0, 900, util=45), steady("b", 86_400, 87_300, util=45))
    samples.to_csv(tmp_path / "two.csv", index=False)
    report = analyze(samples)
    assert report.verdict.startswith("50% of the GPU time was lost")
    assert "are of 2 GPU-hours, and leave out 95 GPU-hours with no job" in report.summary
    legend = exported(UtilCard(report))["report"]["budget"]
    assert [(one["name"], one["percent"]) for one in legend] == [
        ("Compute", "50%"),
        ("Underfed", "50%"),
    ]
    assert main(["report", str(tmp_path / "two.csv")]) == 0
    assert re.search(r"Underfed +1 GPU-hour +50%", capsys.readouterr().out)


def test_a_crash_is_not_charged_for_the_end_of_a_later_job():
    after = steady("b", 5000, 5600, util=0, power=70, memory=0)
    samples = log(steady("a", 0, 1000), steady("b", 4000, 5000), after)
    crash = pd.DataFrame({"time": [995], "kind": "crash", "group": "a", "text": "Bang."})
    advice = analyze(Run(samples, incidents=crash)).advice.set_index("action")["saves_s"]
    assert advice["Release the GPUs as soon as the job ends."] == pytest.approx(600)
