"""A file per node, per rank or per day."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from utilcard_widget import TelemetryError, analyze, mark, read, record
from utilcard_widget.sources.files import batch


def test_a_folder_a_glob_and_a_list_give_a_group_per_node(smi, save, tmp_path, agrees):
    paths = [save(smi, f"logs/node-{name}.csv") for name in "ab"]
    for given in (tmp_path / "logs", f"{tmp_path}/logs/*.csv", paths):
        figures = agrees(given, devices=8, samples=160)
        assert [group["group"] for group in figures["groups"]] == ["node-a", "node-b"]


def test_files_of_one_name_go_by_their_folders(smi, save, tmp_path):
    for node in ("n1", "n2"):
        save(smi, f"{node}/logs/smi.csv")
    assert analyze(tmp_path).groups["group"].tolist() == ["n1", "n2"]


def test_a_folders_other_files_are_left_out_by_name(smi, save, tmp_path, agrees):
    save(smi)
    save("Trained a model.\n", "README")
    save("time,gpu,gpu_util\n0,0,900\n", "example.md")
    save(json.dumps(analyze(tmp_path).to_dict()), "report.json")
    save(bytes(range(256)) * 9, "weights.pt")
    notes = " ".join(agrees(tmp_path)["notes"])
    assert "Trained" not in notes
    assert all(name in notes for name in ("README", "report.json", "weights.pt"))


def test_a_nodes_bad_log_is_not_left_out(smi, save, tmp_path):
    save(smi, "a.csv")
    save(smi.replace("86 %", "860 %"), "b.csv")
    with pytest.raises(TelemetryError, match=r"b\.csv.*860"):
        read(tmp_path)


@pytest.mark.parametrize(
    "names", [("smi.csv.1", "smi.csv"), ("a_20260302_0900.csv", "a_20260302_0901.csv")]
)
def test_a_rotated_log_is_one_node(names, smi, save, tmp_path, agrees):
    header, *rows = smi.splitlines(keepends=True)
    save(header + "".join(rows[:40]), names[0])
    save(header + "".join(rows[40:]), names[1])
    agrees(tmp_path)


def test_dated_files_that_overlap_are_different_nodes(smi, save, tmp_path, agrees):
    for second in (1, 2):
        save(smi, f"smi_20260302_09000{second}.csv")
    agrees(tmp_path, devices=8, samples=160)


def test_a_log_split_in_three_is_the_same_log(shared, save, tmp_path):
    whole = shared / "logs/real/h100x8-training.csv"
    header, *rows = whole.read_text().splitlines(keepends=True)
    size = len(rows) // 24 * 8 + 8
    for part in range(3):
        save(header + "".join(rows[part * size :][:size]), f"smi-100{part + 1}.csv")
    ours, theirs = analyze(tmp_path), analyze(whole)
    assert len(ours.devices) == 8
    pd.testing.assert_frame_equal(ours.budget, theirs.budget)
    assert "smi-1001, smi-1002 and smi-1003 follow each other" in " ".join(ours.notes)


@pytest.mark.parametrize(
    ("layout", "groups"),
    [
        ("{run}/smi.csv", []),
        ("{run}/{node}/smi.csv", ["n1", "n2"]),
        ("{run}-{node}.csv", ["n1", "n2"]),
    ],
)
def test_a_sweeps_runs_are_on_the_same_gpus_and_keep_their_names(
    layout, groups, smi, save, tmp_path
):
    for day, run in (("02", "lr1"), ("05", "lr2")):
        for node in ("n1", "n2"):
            save(smi.replace("/02 ", f"/{day} "), layout.format(run=run, node=node))
    run = read(tmp_path)
    assert sorted({*run.samples.get("group", [])}) == groups
    assert {(file.name, file.start.day) for file in run.files} == {("lr1", 2), ("lr2", 5)}


@pytest.mark.parametrize(
    ("names", "late_s"),
    [(("1001", "1002"), 5), (("20260302", "20260303"), 5), (("20260302", "20260303"), 900)],
)
def test_nodes_that_each_start_a_new_file_stay_those_nodes(names, late_s, save, tmp_path):
    for node, turn_s in (("node-a", 1000), ("node-b", 1000 + late_s)):
        for name, times in zip(names, (range(turn_s), range(turn_s, 3000)), strict=True):
            rows = "".join(f"{time},0,90\n" for time in times)
            save("time,gpu,gpu_util\n" + rows, f"{node}_{name}.csv")
    assert analyze(tmp_path).devices["group"].tolist() == ["node-a", "node-b"]


def test_runs_on_unlike_gpus_are_not_one_nodes(smi, save, tmp_path):
    save(smi, "a.csv")
    save(smi.replace("/02 ", "/05 ").replace("H100", "H200"), "b.csv")
    assert len(analyze(tmp_path).devices) == 8


def test_snapshots_of_nodes_asked_in_turn_are_side_by_side(smi, save, tmp_path):
    header, *rows = smi.splitlines(keepends=True)
    for node in range(3):
        save(header + "".join(rows[4 * node :][:4]), f"node{node}.csv")
    assert len(analyze(tmp_path).devices) == 12


def test_ranks_that_each_log_their_whole_node_are_told_by_their_readings(shared, save, tmp_path):
    ranks = shared / "cases/inputs/wandb-every-rank"
    assert len(analyze(ranks).devices) == 4
    for rank in range(4):
        table = pd.read_csv(ranks / f"rank{rank}.csv")
        table["system.gpu.1.powerWatts"] += 40 * (rank // 2) + 20
        save(table.to_csv(index=False), f"rank{rank}.csv")
    report = analyze(tmp_path)
    assert report.groups["group"].tolist() == ["rank0", "rank2"]
    assert "they are 2 nodes" in " ".join(report.notes)


def test_tasks_that_each_see_gpu_zero_are_told_by_their_uuids(shared):
    report = analyze(shared / "cases/inputs/one-task-per-gpu")
    assert len(report.devices) == 4
    assert report.stalls["duration_s"].tolist() == pytest.approx([60], abs=2)
    assert report.stalls["culprit"].notna().all()


def test_a_partitioned_folder_names_its_nodes(smi, save, tmp_path):
    save(smi, "node=a/day=2026-03-02/part-0.csv")
    assert analyze(tmp_path).groups["group"].tolist() == ["a"]


ODDITIES = {
    "none": lambda text: text,
    "a cut last line": lambda text: text + "2026/03/02 09:01:40.231, 0, NV",
    "a repeated header": lambda text: text + text.partition("\n")[0] + "\n",
    "fewer GPUs": lambda text: re.sub(r".*, 3, .*\n", "", text),
    "a dead GPU": lambda text: re.sub(r"(, 3, [^,]*),.*", r"\1" + ", [N/A]" * 5, text),
    "another model": lambda text: text.replace("H100", "H200"),
    "another year": lambda text: text.replace("2026/", "2027/"),
    "no rows": lambda text: text.partition("\n")[0] + "\n",
}


@pytest.mark.parametrize("hosts", [False, True])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_many_files_read_together_as_they_would_one_by_one(
    oddity, hosts, smi, save, tmp_path, monkeypatch
):
    for node in range(12):
        text = ODDITIES[oddity](smi) if node == 2 else smi.replace("86 %", f"{70 + node} %")
        if hosts:
            text = re.sub(r"(?m)^2", f"h{node % 11}, 2", text).replace(
                "timestamp", "host, timestamp"
            )
        save(text, f"node{node}.csv")
    together = read(tmp_path)
    monkeypatch.setattr(batch, "FEWEST_FILES", 99)
    apart = read(tmp_path)

    def rows(run):
        table = run.samples.sort_index(axis=1).astype(str)
        return sorted(map(tuple, table.fillna("").to_numpy()))

    assert rows(together) == rows(apart)
    assert (together.notes, together.gpu) == (apart.notes, apart.gpu)
    assert sorted(together.files) == sorted(apart.files)


def test_times_of_day_do_not_run_on_from_one_node_to_the_next(save, tmp_path):
    for node in range(5):
        rows = "".join(f"{hour:02}:00:00,0,90\n" for hour in range(8, 23))
        save("time,gpu,gpu_util\n" + rows, f"n{node}.csv")
    assert analyze(tmp_path).duration_s == 15 * 3600


@pytest.mark.parametrize("nodes", [2, 6])
def test_a_logs_own_faults_are_on_its_node(nodes, save, tmp_path):
    for node in range(nodes):
        rows = "".join(f"{n}, 0, 90, {int(node == 1 and n > 4)}\n" for n in range(9))
        header = "time, index, utilization.gpu [%], ecc.errors.uncorrected.volatile.total\n"
        save(header + rows, f"n{node}.csv")
    assert read(tmp_path).incidents[["time", "group"]].values.tolist() == [[5, "n1"]]


def test_a_clock_that_is_off_is_noted_and_can_be_corrected(smi, save, tmp_path):
    save(smi, "a.csv")
    save(smi.replace(" 09:", " 10:"), "b.csv")
    assert "offsets_s={'b': -3600}" in " ".join(read(tmp_path).notes)
    run = read(tmp_path, offsets_s={"b": -3600})
    assert (run.notes, round(analyze(run).duration_s)) == ((), 100)
    with pytest.raises(TelemetryError, match=r"'c'.*a and b"):
        read(tmp_path, offsets_s={"c": 1})


def test_local_and_zone_aware_files_need_an_offset(dialects):
    paths = [dialects / "nvidia-smi-units.csv", dialects / "amd-smi-monitor.csv"]
    with pytest.raises(TelemetryError, match=r"tz=.*offsets_s"):
        read(paths)
    assert round(analyze(read(paths, tz="UTC")).duration_s) == 100
    assert round(analyze(read(paths, offsets_s={"nvidia-smi-units": 0})).duration_s) == 100


def test_a_metric_that_only_some_nodes_have_does_not_silence_the_rest(save, tmp_path):
    save("time,gpu,gpu_util,sm_active\n0,0,90,40\n1,0,90,40\n", "a.csv")
    save("time,gpu,gpu_util\n0,0,70\n1,0,70\n", "b.csv")
    assert analyze(tmp_path).mean_occupancy_pct == 80


def test_a_file_per_metric_is_one_table(dialects, save, tmp_path, agrees):
    table = pd.read_csv(dialects / "long-table.csv")
    for metric, rows in table.groupby("metric"):
        save(
            rows.drop(columns="metric").rename(columns={"value": metric}).to_csv(), f"{metric}.csv"
        )
    agrees(tmp_path)


@pytest.mark.parametrize("identity", ["uuid", "host"])
@pytest.mark.parametrize("layout", ["a file each", "one file", "one file with ranks"])
def test_a_gpu_that_several_ranks_logged_counts_once(
    identity, layout, dialects, save, tmp_path, agrees
):
    table = pd.read_csv(dialects / "amd-smi-monitor.csv").query("gpu != 'gpu'").astype(int)
    table[identity] = "GPU-" + table["gpu"].astype(str) if identity == "uuid" else "node-a"
    ranks = [table.assign(timestamp=table["timestamp"] + 0.04 * n, rank=n) for n in range(3)]
    if layout == "a file each":
        for n, rank in enumerate(ranks):
            save(rank.drop(columns="rank").to_csv(index=False), f"rank{n}.csv")
    else:
        rows = pd.concat(ranks).sort_values("timestamp")
        save(rows.drop(columns=[] if "ranks" in layout else "rank").to_csv(index=False))
    agrees(tmp_path)


def test_ranks_that_each_call_their_gpu_zero_are_different_gpus():
    rows = [(n, rank, "cuda:0", 90) for n in range(5) for rank in range(3)]
    table = pd.DataFrame(rows, columns=["time", "rank", "device", "gpu_util"])
    assert analyze(table).devices["device"].tolist() == ["rank 0", "rank 1", "rank 2"]


def test_an_offset_can_name_one_host_of_a_file(dialects):
    times = (
        read(dialects / "long-table.csv", offsets_s={"node-b": 60})
        .samples.groupby("group", observed=True)["time"]
        .min()
    )
    assert (times["node-b"] - times["node-a"]).total_seconds() == 60


def test_a_missing_path_is_bad_input(tmp_path):
    for path in (tmp_path / "none.csv", tmp_path / "*.csv", tmp_path, []):
        with pytest.raises(TelemetryError):
            read(path)


def log(seconds, gpus=2, **columns):
    rows = pd.MultiIndex.from_product([seconds, range(gpus)], names=["time", "gpu"])
    return rows.to_frame().assign(**{"gpu_util": 90} | columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("spans", "nodes"),
    [
        ({"a-1": (0, 300), "a-2": (300, 900), "b-1": (0, 600), "b-2": (600, 900)}, ["a", "b"]),
        ({"n1": (0, 900), "n2": (0, 300), "n2-restart": (360, 900)}, ["n1", "n2"]),
        ({"n1": (0, 900), "n2": (0, 300), "n3": (360, 900)}, ["n1", "n2", "n3"]),
        ({"j1/n1": (0, 300), "j1/n2": (0, 300), "j2/n1": (500, 900)}, ["j1/n2", "n1"]),
    ],
)
def test_a_node_is_followed_from_file_to_file_while_others_log_on(spans, nodes, save, tmp_path):
    for name, span in spans.items():
        save(log(range(*span)), f"{name}.csv")
    assert sorted({*read(tmp_path).samples["group"]}) == nodes


@pytest.mark.parametrize("idle", [1, 4])
@pytest.mark.parametrize("ranks_a_node", [1, 2])
def test_nodes_that_idle_the_same_gpus_are_not_one_node(idle, ranks_a_node, save, tmp_path):
    random = np.random.default_rng(0)
    for node in range(3):
        usual = np.where(np.arange(8) < idle, 30, 68) + random.normal(0, 2, 8)
        for rank in range(ranks_a_node):
            heat = np.tile(usual, 300) + random.normal(0, 0.5, 2400)
            save(log(range(300), 8, temperature_c=heat.round()), f"rank{2 * node + rank}.csv")
    assert len(analyze(tmp_path).devices) == 24


@pytest.mark.parametrize("files", [2, 5])
def test_files_that_each_say_localhost_are_nodes(files, save, tmp_path):
    for node in range(files):
        save(log(range(9), host="localhost"), f"n{node}.csv")
    assert analyze(tmp_path).groups["group"].tolist() == [f"n{n}" for n in range(files)]


@pytest.mark.parametrize("uuid", ["REDACTED", "unknown", "GPU-xxxxxxxx-xxxx", "00000000-0000"])
def test_a_blanked_uuid_joins_no_hosts(uuid, save, tmp_path):
    for host in "ab":
        save(log(range(9), 1, host=host, uuid=uuid), f"{host}.csv")
    assert len(analyze(tmp_path).devices) == 2


def test_a_node_rank_is_a_node(save):
    text = log(range(9), node_rank=0) + log(range(9), node_rank=1)
    assert len(analyze(save(text)).devices) == 4


def test_files_picked_from_several_folders_give_the_title(save, tmp_path):
    paths = [save(log(range(9)), name) for name in ("run/x/a.csv", "run/y/b.csv")]
    assert (read(paths).name, read(tmp_path).name) == ("a and b", "run")


@pytest.mark.parametrize("polls", [1, 9])
def test_a_trace_displaces_a_snapshot_but_no_gpu_log(polls, shared, save, tmp_path):
    save((shared / "cases/traces/send-receive.json").read_text(), "profile/rank0.json")
    save(log(range(polls)), "smi.csv")
    save("time,step\n1,1\n2,2\n", "steps.csv")
    run = read(tmp_path)
    assert (run.trace is None, len(run.steps)) == ((True, 2) if polls > 1 else (False, 0))
    assert f"Left out {'rank0.json' if polls > 1 else 'smi.csv'}" in " ".join(run.notes)


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize(
    ("column", "readings", "gpus"),
    [
        ("gpu_util", [90, 20, 92], 2),
        ("temperature_c", [60, 64, 68], 3),
        ("bus_id", ["1B:00.0", "3B:00.0", "1B:00.0"], 2),
        ("power_w", [300, 310, 290], 1),
    ],
)
def test_tasks_that_disagree_on_gpu_zero_see_different_gpus(
    column, readings, gpus, one_file, save, tmp_path
):
    logs = [
        log(range(60), 1, host="n1", **{column: reading}, **{"rank": rank} if one_file else {})
        for rank, reading in enumerate(readings)
    ]
    for task, text in enumerate(["".join(logs)] if one_file else logs):
        save(text, f"task{task}.csv")
    assert read(tmp_path).samples["device"].value_counts().tolist() == [60] * gpus


@pytest.mark.parametrize(("busy", "gpus"), [((90, 10), 4), ((90, 90), 2)])
def test_mlflows_runs_are_told_by_their_readings(busy, gpus, save, tmp_path):
    for run, gpu in np.ndindex(2, 2):
        points = (f"{1777000000000 + 10_000 * n + run} {busy[run] + gpu} {n}\n" for n in range(9))
        save("".join(points), f"run{run}/metrics/system/gpu_{gpu}_utilization_percentage")
    assert len(analyze(tmp_path).devices) == gpus


@pytest.mark.parametrize("column", ["name", "gpu_model"])
def test_in_a_mixed_fleet_each_row_keeps_its_model(column, save, tmp_path):
    save(log(range(3), **{column: ["A100", "H100"] * 3}), "a.csv")
    save(log(range(3), **{column: "L4"}), "b.csv")
    run = read(tmp_path)
    assert run.gpu is None
    assert run.samples["gpu_model"].tolist() == ["A100", "H100"] * 3 + ["L4"] * 6


def test_steps_that_give_way_to_marked_ones_leave_a_note(save, tmp_path):
    with record(tmp_path / "run.csv"):
        for step in range(3):
            mark.step(step)
    save("".join(f"step {n} loss 2\n" for n in range(9)), "train.log")
    run = read(tmp_path)
    assert len(run.steps) == 3
    assert "The steps are the recording's, not those in train.log." in run.notes


@pytest.mark.parametrize(("other", "title"), [("smi.txt", "smi"), ("smi.csv", "a/b and c")])
def test_a_title_holds_no_more_of_a_path_than_it_needs(smi, save, other, title):
    assert read([save(smi, "a/b/smi.csv"), save(smi, f"c/{other}")]).name == title
