"""Flight-recorder dumps."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import pytest
from traces.made import noted

from utilcard_widget import TelemetryError, analyze

RUNS = {"gpu_error_2nd": 44791, "lock_gil_1st": 45265}
GROUPS = {"0": [0, 1, 2, 3], "left": [0, 1], "right": [2, 3], "across": [1, 2]}


def named(report):
    return {int(rank) for rank in re.findall(r"rank (\d+)", report.summary)}


def call(group, number, name="all_reduce", state="scheduled", p2p=0):
    return {
        "record_id": number,
        "pg_id": [*GROUPS].index(group),
        "process_group": (group, "undefined"),
        "collective_seq_id": number,
        "p2p_seq_id": p2p,
        "is_p2p": bool(p2p),
        "profiling_name": f"nccl:{name}",
        "state": state,
        "frames": [{"filename": "/home/s3cr3t/train.py"}],
    }


def report_of(folder, calls):
    config = {name: {"ranks": str(ranks)} for name, ranks in GROUPS.items()}
    for rank, own in calls.items():
        entries = [call("0", 4, state="completed"), *own]
        dump = {"version": "2.9", "pg_config": config, "pg_status": {}, "entries": entries}
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump))
    return analyze(folder)


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("run", RUNS)
def test_the_ranks_at_fault_are_named_and_not_those_behind_them(shared, tmp_path, run, as_json):
    folder = shared / "joblogs" / "flight-recorder" / run
    for path in folder.iterdir() if as_json else []:
        dump = json.dumps(pickle.loads(path.read_bytes()), sort_keys=True)
        (tmp_path / f"{path.name}.json").write_text(dump)
    report = analyze(tmp_path if as_json else folder)
    assert named(report) == {9, 14}
    assert f"all_to_all #{RUNS[run]} in group 72 (EXPERT_MODEL_PARALLEL_GROUP)" in report.verdict


@pytest.mark.parametrize("lost", [[9], [9, 14], [0, 1, 2, 3]])
@pytest.mark.parametrize("run", RUNS)
def test_lost_dumps_shift_no_blame(shared, tmp_path, run, lost):
    for rank in set(range(16)) - set(lost):
        name = f"_dump_{rank}"
        shutil.copyfile(shared / "joblogs" / "flight-recorder" / run / name, tmp_path / name)
    report = analyze(tmp_path)
    assert named(report) == {9, 14}
    assert noted(report, f"no dump of rank {lost[0]}")


def test_a_rank_stuck_behind_a_call_that_all_have_made_is_not_blamed(tmp_path):
    calls = {
        0: [],
        1: [call("left", 1), call("across", 1)],
        2: [call("across", 1)],
        3: [call("right", 1)],
    }
    report = report_of(tmp_path, calls)
    assert named(report) == {0}
    assert b"s3cr3t" not in pickle.dumps(report)


def test_a_send_leads_to_its_peer_by_its_place_in_the_group(tmp_path):
    calls = {0: [call("0", 5)], 1: [call("0", 5)], 2: [call("right", 0, "send 0->1", p2p=7)], 3: []}
    assert named(report_of(tmp_path, calls)) == {3}


def test_a_send_that_its_peer_saw_finish_does_not_excuse_a_failed_rank(tmp_path):
    calls = {rank: [call("0", 5)] for rank in range(3)} | {
        3: [call("right", 0, "send 1->0", p2p=7)]
    }
    calls[2].insert(0, call("right", 0, "recv 0<-1", "completed", p2p=7))
    verdict = report_of(tmp_path, calls).verdict
    assert "rank 3 never arrived" in verdict
    assert "In its place" not in verdict


def test_a_rank_that_makes_another_call_is_named_with_it(tmp_path):
    calls = {rank: [call("0", 5, "broadcast" if rank == 2 else "all_reduce")] for rank in range(4)}
    assert "In its place rank 2 called nccl:broadcast" in report_of(tmp_path, calls).verdict


def test_a_deadlock_names_the_rank_that_went_its_own_way(tmp_path):
    calls = {rank: [call("0", 5)] for rank in range(3)} | {3: [call("right", 1)]}
    assert named(report_of(tmp_path, calls)) == {3}


@pytest.mark.parametrize(("others", "blamed"), [("scheduled", set()), ("started", {1})])
def test_where_all_have_called_only_one_that_has_not_started_is_named(tmp_path, others, blamed):
    calls = {rank: [call("0", 5, state="scheduled" if rank == 1 else others)] for rank in range(4)}
    report = report_of(tmp_path, calls)
    assert (named(report), report.findings["kind"].tolist()) == (blamed, ["hang"])


def test_a_healthy_job_has_no_hang(tmp_path):
    report = report_of(tmp_path, dict.fromkeys(range(4), ()))
    assert report.findings["kind"].tolist() == ["no_hang"]


def test_a_dump_can_run_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "dump_0").write_bytes(pickle.dumps({"pg_status": {}, "entries": [Trap()]}))
    with pytest.raises(TelemetryError, match="a class or a function"):
        analyze(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_cut_off_dump_is_left_out_by_name(tmp_path):
    report_of(tmp_path, {rank: [call("0", 5)] * (rank != 1) for rank in range(4)})
    cut = tmp_path / "nccl_trace_rank_3"
    cut.write_bytes(cut.read_bytes()[:-40])
    report = analyze(tmp_path)
    assert report.findings["device"].tolist() == ["rank 1"]
    assert noted(report, "Left out nccl_trace_rank_3")


JOB = """
import os, sys, torch, torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json
rank, folder = next((rank for rank in (1, 2) if not os.fork()), 0), sys.argv[1]
store = dist.FileStore(folder + "/store", 3)
dist.init_process_group("gloo", store=store, rank=rank, world_size=3)
for _ in range(3):
    dist.all_reduce(torch.ones(4))
if rank != 1:
    dist.all_reduce(torch.ones(4), async_op=True)
for kind, dump in [("pickled", _dump_fr_trace), ("json", _dump_fr_trace_json)]:
    os.makedirs(f"{folder}/{kind}", exist_ok=True)
    with open(f"{folder}/{kind}/trace_{rank}", "wb") as file:
        file.write(dump())
store.set(str(rank), "done")
store.wait(["0", "1", "2"])
os._exit(0)
"""


def test_what_pytorch_itself_dumps(tmp_path):
    recording = {"TORCH_FR_BUFFER_SIZE": "100", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-c", JOB, tmp_path], env=os.environ | recording, check=True)
    for kind in ("pickled", "json"):
        assert "rank 1 never arrived at gloo:all_reduce #4" in analyze(tmp_path / kind).verdict


COSTLY = {
    "a far place in the memo": b"}r\xff\xff\xff\x7f",
    "a string that claims 100 GB": b"\x8e" + (10**11).to_bytes(8, "little"),
    "a key nested past the stack": b"})" + b"\x85" * 2_000_000 + b"Ns",
}


@pytest.mark.parametrize("body", COSTLY)
def test_a_pickle_that_would_exhaust_the_machine_is_left_out(tmp_path, body):
    opening = b"\x80\x04" + b"".join(b"\x8c\x09%s0" % key for key in (b"pg_status", b"record_id"))
    (tmp_path / "nccl_trace_rank_0").write_bytes(opening + COSTLY[body] + b".")
    report = report_of(tmp_path, {1: [call("0", 5)], 2: [call("0", 5)], 3: []})
    assert noted(report, "nccl_trace_rank_0: this dump cannot be read")
    assert "rank 3 never arrived" in report.verdict


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("dump_{rank}_20260302", "both read as rank 20260302"),
        ("dump_{rank}_pid4820{rank}", "which the job lacks"),
        ("job{job}_rank_{half}", "both read as rank 0"),
    ],
)
def test_names_that_hide_the_rank_or_mix_jobs_are_refused(tmp_path, name, problem):
    report_of(tmp_path, {rank: [call("0", 5)] * (rank != 2) for rank in range(4)})
    for rank in range(4):
        renamed = name.format(rank=rank, job=rank // 2, half=rank % 2)
        (tmp_path / f"nccl_trace_rank_{rank}").rename(tmp_path / renamed)
    with pytest.raises(TelemetryError, match=problem):
        analyze(tmp_path)


def test_a_dump_and_its_copy_as_json_count_once(tmp_path):
    report_of(tmp_path, {rank: [call("0", 5)] * (rank != 2) for rank in range(4)})
    for path in [*tmp_path.iterdir()]:
        path.with_suffix(".json").write_text(json.dumps(pickle.loads(path.read_bytes())))
    assert named(analyze(tmp_path)) == {2}


def test_the_rank_may_stand_between_dots(tmp_path):
    report_of(tmp_path, {rank: [call("0", 5)] * (rank != 2) for rank in range(4)})
    for rank in range(4):
        (tmp_path / f"nccl_trace_rank_{rank}").rename(tmp_path / f"job7.rank{rank}.pkl")
    assert named(analyze(tmp_path)) == {2}
