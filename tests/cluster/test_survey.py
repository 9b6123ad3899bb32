"""A whole cluster, from files."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from cluster.fleets import LEMON, WASTERS, at, by_hour, cluster, same_jobs, unlabelled

from utilcard_widget import TelemetryError, Workload, analyze, demo, survey
from utilcard_widget.cli.main import main

PRICED = Workload(usd_per_gpu_hour=2)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return by_hour(unlabelled(), tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="module")
def result(dataset):
    return survey(dataset, cluster()[1], workload=PRICED)


@pytest.fixture(scope="module")
def report():
    return analyze(unlabelled(), jobs=cluster()[1], workload=PRICED)


@pytest.fixture
def in_pieces(monkeypatch):
    """Keywords for a survey that cuts this small cluster up as it would a large one."""
    for module in ("pieces", "sweep"):
        monkeypatch.setattr(f"utilcard_widget.cluster.{module}.PIECE_ROWS", 8000)
    with ThreadPoolExecutor(2) as threads:
        yield {"executor": threads, "workload": PRICED}


def test_planted_wasters_and_the_lemon_head_their_tables(result):
    assert result.jobs["cause"].head(3).to_dict() == WASTERS
    assert result.users.index[:3].tolist() == ["ida", "hal", "una"]
    assert result.users.loc["ida"].tolist() == [1, 48, 48, 96, "Unused"]
    assert result.hung == ["101"]
    assert result.nodes.index[0] == LEMON
    assert result.nodes["suspect"].tolist() == [True] + [False] * 7
    assert result.nodes["caused_gpu_hours"][LEMON] == pytest.approx(12 * 24 * 300 / 3600, rel=0.05)
    assert LEMON in result.summary and "job 100 of ida" in result.summary


def test_survey_and_analyze_agree_job_by_job(result, report):
    same_jobs(result, report)
    pd.testing.assert_frame_equal(result.budget[[*report.budget]], report.budget, rtol=1e-5)
    assert result.budget.set_index("bucket")["gpu_hours"]["No job"] == pytest.approx(64)
    for name in ("101", "103"):
        assert result.job(name).summary == report.job(name).summary


def by_node(samples, folder):
    samples.to_parquet(folder, partition_cols=["group"])


def shuffled(samples, folder):
    samples.sample(frac=1, random_state=0).to_parquet(folder / "all.parquet", row_group_size=5000)


def daily_logs(samples, folder):
    for (node, late), rows in samples.groupby(["group", samples["time"] >= at(500)]):
        rows.drop(columns="group").to_csv(folder / f"{node}-2026-03-0{2 + late}.csv", index=False)


@pytest.mark.parametrize("save", [by_hour, by_node, shuffled, daily_logs])
@pytest.mark.parametrize("labelled", [False, True])
def test_no_figure_depends_on_how_the_samples_were_saved(
    save, labelled, tmp_path, in_pieces, report
):
    save(cluster()[0] if labelled else unlabelled(), tmp_path)
    found = survey(tmp_path, None if labelled else cluster()[1], **in_pieces)
    same_jobs(found, report)
    assert found.budget["gpu_hours"].sum() == pytest.approx(64 * 8)
    assert found.nodes.index[0] == LEMON


def test_sacct_output_and_system_logs_in_the_folder_are_used(tmp_path, in_pieces, report):
    names = {"job": "JobID", "nodes": "NodeList"}
    table = cluster()[1].rename(columns=names)
    table.to_csv(by_hour(unlabelled(), tmp_path) / "sacct.txt", sep="|", index=False)
    fault = "n02 kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"
    lines = (f"{at(poll):%Y-%m-%dT%H:%M:%S%z} {fault}" for poll in range(0, 900, 100))
    (tmp_path / "syslog").write_text("".join(lines))
    found = survey(tmp_path, **in_pieces)
    same_jobs(found, report)
    assert found.nodes.loc["n02", ["incidents", "suspect"]].tolist() == [9, True]


def test_jobs_that_nothing_names_are_inferred_as_analyze_does(tmp_path):
    samples = demo(devices=32, jobs=2).samples.drop(columns="job")
    samples.to_parquet(tmp_path / "gpus.parquet")
    found = survey(tmp_path)
    same_jobs(found, analyze(samples))
    assert found.job(found.jobs.index[0]).devices.shape[0] == 16


def test_a_job_that_nothing_names_is_whole_though_it_lies_in_several_pieces(tmp_path, in_pieces):
    samples = demo(devices=64, samples=400).samples
    by_node(samples, tmp_path)
    assert len(samples) > 3 * 8000
    same_jobs(survey(tmp_path, **in_pieces), analyze(samples, workload=PRICED))


def test_the_budget_totals_the_window_though_hosts_are_polled_out_of_phase(tmp_path):
    samples = unlabelled()
    samples["time"] += pd.to_timedelta(samples["group"].str[1:].astype(int) * 3, "s")
    found = survey(by_hour(samples, tmp_path), cluster()[1])
    assert found.budget["seconds"].sum() == pytest.approx(found.duration_s)


def test_runs_that_follow_each_other_in_their_own_files_are_jobs_as_in_analyze(shared):
    logs = sorted((shared / "runs").glob("*.csv.gz"))
    found = survey(logs)
    assert len(found.jobs) == len(logs) == 5
    same_jobs(found, analyze(logs))


def test_files_may_date_their_samples_in_different_ways(tmp_path, in_pieces, report):
    for node, rows in cluster()[0].groupby("group"):
        since_1970 = (rows["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        rows = rows.assign(time=since_1970) if node < "n04" else rows
        rows.to_csv(tmp_path / f"{node}.csv", index=False)
    same_jobs(survey(tmp_path, **in_pieces), report)


def test_a_snapshot_is_refused_and_not_called_an_empty_cluster():
    with pytest.raises(TelemetryError, match="Each GPU has one sample"):
        survey(cluster()[0][:64])


def test_the_command_takes_names_and_refuses_a_window_that_it_would_ignore(tmp_path, capsys):
    samples = cluster()[0]
    samples.to_csv(tmp_path / "gpus.csv", index=False, header=False)
    command = ["survey", str(tmp_path), "--names", ",".join(samples)]
    assert main(command) == 0
    assert "Start with job 100 of ida" in " ".join(capsys.readouterr().out.split())
    assert main([*command, "--last", "1h"]) == 2
    assert "--last are for a Prometheus URL" in capsys.readouterr().err


def test_files_may_hold_different_signals(tmp_path, in_pieces):
    samples = cluster()[0]
    samples.loc[samples["time"] < at(60)].drop(columns="power_w").to_parquet(tmp_path / "a.parquet")
    later = samples.loc[samples["time"] >= at(60)]
    later = later.assign(sm_active=later["gpu_util"].where(later["job"] == "104"))
    later.to_parquet(tmp_path / "b.parquet")
    same_jobs(survey(tmp_path, **in_pieces), analyze(tmp_path, workload=PRICED))


def test_work_that_no_label_names_is_not_taken_for_no_job(tmp_path, report):
    samples = cluster()[0].copy()
    samples.loc[samples["job"] == "104", ["job", "user"]] = None
    found = survey(by_hour(samples, tmp_path))
    assert found.jobs["gpu_hours"][found.jobs["user"].isna()].sum() == pytest.approx(12)
    assert sorted(found.jobs["gpu_hours"]) == sorted(analyze(samples).jobs["gpu_hours"])
    pd.testing.assert_frame_equal(found.budget[[*report.budget]], report.budget, rtol=1e-4)


def test_a_clock_that_is_slow_in_job_after_job_makes_a_suspect(tmp_path):
    samples = cluster()[0]
    slow = (samples["group"] == "n03") & (samples["device"] == "gpu 2")
    by_hour(samples.assign(sm_clock_mhz=np.where(slow, 1200, 1980)), tmp_path)
    nodes = survey(tmp_path).nodes
    assert {*nodes.index[nodes["suspect"]]} == {"n03", LEMON}
    assert "slow or throttled" in nodes["evidence"]["n03"]


def test_a_damaged_file_costs_only_its_own_jobs(tmp_path, in_pieces):
    by_node(unlabelled(), tmp_path)
    for node in ("n06", "n07"):
        (path,) = tmp_path.glob(f"group={node}/*")
        path.write_bytes(path.read_bytes()[:4] + bytes(999) + path.read_bytes()[1003:])
    found = survey(tmp_path, cluster()[1], **in_pieces)
    assert sum("Parquet file is damaged" in note for note in found.notes) == 2
    assert "No samples" in found.skipped["reason"]["102"]
    assert found.jobs.index[:2].tolist() == ["100", "101"]
    with pytest.raises(KeyError, match="was not analysed"):
        found.job("102")


def test_a_job_that_is_too_large_is_listed_and_the_rest_finish(dataset, in_pieces, monkeypatch):
    monkeypatch.setattr("utilcard_widget.cluster.store.MOST_JOB_ROWS", 5000)
    found = survey(dataset, cluster()[1][:3], **in_pieces)
    assert "the limit is 5,000" in found.skipped["reason"]["100"]
    assert {"101", "102"} <= {*found.jobs.index}


def test_jobs_that_share_a_node_are_not_guessed_at(dataset):
    table = cluster()[1]
    found = survey(dataset, pd.concat([table, table[2:3].assign(job="twin")]))
    assert {*found.skipped.index} == {"102", "twin"}
    assert "una" not in found.users.index
    inferred = found.jobs[found.jobs["user"].isna()]
    assert (inferred["gpu_hours"].sum(), {*inferred["cause"]}) == (32, {"Underfed"})
    assert any("nothing says which GPU was whose" in note for note in found.notes)


def test_the_measured_time_to_failure_goes_into_the_checkpoint_plan(dataset, result):
    table = cluster()[1]
    states = np.where(table.index.isin([3, 6, 9, 12, 15]), "NODE_FAIL", "COMPLETED")
    found = survey(dataset, table.assign(state=states))
    assert found.failures.loc["9–64"].tolist() == [27, 18, 400, 5, 5, 18 / 5]
    assert found.checkpoint_plan("103", checkpoint_s=20).mttf_h == pytest.approx(400 / 5 / 24)
    with pytest.raises(TelemetryError, match="saw no job fail"):
        result.checkpoint_plan("103", checkpoint_s=20)


def test_the_scratch_copy_goes_with_the_survey(dataset, tmp_path):
    found = survey(dataset, cluster()[1], scratch=tmp_path)
    assert [*tmp_path.iterdir()]
    del found
    gc.collect()
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": 4}, "executor is a int"),
        ({"workload": 2.5}, "Give a Workload"),
        ({"jobs": [{"job": "a"}]}, "need a column 'start'"),
        ({"scratch": "no/such/folder"}, "scratch must be a folder"),
    ],
)
def test_a_wrong_argument_is_named(dataset, options, message):
    with pytest.raises(TelemetryError, match=message):
        survey(dataset, **options)


def test_the_command_prints_the_same_as_text_and_as_json(dataset, result, tmp_path, capsys):
    cluster()[1].to_csv(jobs := tmp_path / "jobs.csv", index=False)
    command = ["survey", str(dataset), "--jobs", str(jobs), "--usd-per-gpu-hour", "2"]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result.to_dict()
    assert main([*command, "--top", "3"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert result.summary in text
    assert "Jobs (3 of 39)" in text and "Hung: Waiting on a rank n05 / gpu 3" in text
    assert "n06: Other nodes waited for it in 12 jobs" in text
