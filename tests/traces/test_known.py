"""Real runs whose verdict is known, and the made-up cases that once got a wrong one."""

import gzip
import json
import re

import numpy as np
import pytest
from traces.made import noted, seconds
from traces.test_roots import blame, verdicts

from utilcard_widget import analyze, compare


def disguised(source, folder, seed):
    """With the ranks renumbered, the clocks moved, and other names for all but NCCL's kernels."""
    random = np.random.default_rng(seed)
    paths = sorted(source.iterdir())
    new = random.permutation(len(paths)).tolist()
    for path in paths:
        trace = json.loads(gzip.decompress(path.read_bytes()))
        rank = trace["distributedInfo"]["rank"] = new[trace["distributedInfo"]["rank"]]
        shift = int(random.integers(0, 50_000))
        for event in trace["traceEvents"]:
            args, event["ts"] = event.get("args", {}), event["ts"] + shift
            if event.get("cat") == "kernel" and "nccl" not in event["name"]:
                event["name"] = "kernel"
            args |= {key: new[args[key]] for key in ("Src Rank", "Dst Rank") if key in args}
            if "Process Group Ranks" in args:
                ranks = [new[old] for old in json.loads(args["Process Group Ranks"])]
                args |= {"Process Group Ranks": str(ranks), "Process Group Name": str(ranks)}
        (folder / f"{rank}.json").write_text(json.dumps(trace))
    return folder, [f"rank {rank}" for rank in new]


@pytest.fixture(params=[None, 1, 2])
def run(request, shared, tmp_path):
    def open_run(name):
        folder, names = shared / "runs" / name, [f"rank {rank}" for rank in range(64)]
        if request.param:
            folder, names = disguised(folder, tmp_path, request.param)
        return analyze(folder), names

    return open_run


def test_the_worker_that_was_slowed_on_purpose(run):
    report, names = run("pipeline-slow-worker")
    assert verdicts(report) == {"slow_worker"}
    assert f"{names[0]} is slow" in report.verdict
    assert blame(report)[names[0]] > 0.95 * sum(blame(report).values())
    assert report.slowdown == pytest.approx(1.98, rel=0.03)
    assert blame(report, "saves_s")[names[0]] / report.duration_s == pytest.approx(0.49, abs=0.03)


def test_the_last_stage_that_has_too_much_work(run):
    report, names = run("pipeline-slow-stage")
    assert verdicts(report) == {"slow_stage"}
    assert "The last pipeline stage" in report.summary
    assert sum(blame(report)[name] for name in names[6:8]) > 0.95 * sum(blame(report).values())
    assert report.slowdown == pytest.approx(1.22, rel=0.04)
    assert seconds(report)["Pipeline bubble"] > 0.25 * report.duration_s


def test_sequences_of_uneven_length(run):
    report, _ = run("pipeline-uneven-batches")
    assert report.findings["kind"][:2].tolist() == ["uneven_work", "slow_stage"]
    assert "slow_worker" not in verdicts(report)
    assert report.slowdown == pytest.approx(1.50, rel=0.04)
    assert not report.advice["action"].str.contains(r"rank \d").any()


def test_the_rank_that_sleeps(run):
    report, names = run("torchrec-late-rank")
    assert verdicts(report) == {"slow_worker"}
    assert f"{names[2]} is slow: it spent 1 s longer in “# running sparse arch”" in report.summary
    assert blame(report, "saves_s")[names[2]] == pytest.approx(3, rel=0.05)


def test_one_step_of_a_starved_run_does_not_pass_for_the_fixed_one(shared, tmp_path):
    def one_step(name):
        (path,) = (shared / "traces" / name).iterdir()
        trace = json.loads(gzip.decompress(path.read_bytes()))
        events = trace["traceEvents"]
        step = sorted((e["ts"], e["dur"]) for e in events if "ProfilerStep" in e.get("name", ""))[2]
        trace["traceEvents"] = [e for e in events if 0 <= e["ts"] - step[0] < step[1]]
        (tmp_path / f"{name}.json").write_text(json.dumps(trace))
        return analyze(tmp_path / f"{name}.json")

    starved, fed = one_step("resnet50-workers0"), one_step("resnet50-workers4")
    assert starved.budget["bucket"][1] == "Data-loader starvation"
    assert compare(starved, fed).ratio < 0.85


@pytest.mark.parametrize(
    ("case", "said", "unsaid"),
    [
        (
            "slow-loader-on-rank-2",
            "rank 2 is slow: it spent 20 ms longer in its DataLoader",
            "Look",
        ),
        ("slow-loader-on-rank-2", "On rank 2, feed the GPUs faster", "network"),
        ("late-rank-without-args", "rank 2 is slow", "No one rank"),
        ("expert-parallel.json", "All-to-all wait took 40%", "100% Compute"),
        ("one-slow-launch.json", "Warm up", "CUDA graphs"),
        ("send-receive.json", "pipeline's stages", "Cut the time"),
        ("one-forward-pass.json.gz", "Memory peaked", "reaches"),
        ("launches-without-kernels.json", "no kernel was recorded", "ProfilerActivity"),
        ("hidden-communication.json", "10 ms: compute hid 9.8 ms .* waited for 200 µs", "network"),
        ("overrunning-kernels.json", "5 kernels overlapped", "repaired"),
        ("stray-quotes.json", "2 names were repaired", "overlapped"),
    ],
)
def test_a_case_gets_its_right_words(shared, case, said, unsaid):
    report = analyze(shared / "cases" / "traces" / case)
    words = " ".join([report.summary, *report.advice["action"], *report.notes])
    assert re.search(said, words)
    assert unsaid not in words


def test_ranks_that_do_not_pair_up_have_no_slowdown(shared):
    report = analyze(shared / "traces" / "sampled-2rank")
    assert report.slowdown is None
    assert noted(report, "do not pair up")


def test_a_trace_of_mostly_compute_lists_its_kernels(shared):
    findings = analyze(shared / "traces" / "h100-qwen").findings.set_index("kind")
    assert "pytorch_flash::flash_fwd_kernel (8%)" in findings["sentence"]["kernels"]


def test_a_pipelines_bubbles_leave_room_for_the_waits_on_its_slow_stage(shared):
    stalls = analyze(shared / "runs" / "pipeline-slow-stage").stalls
    assert stalls["culprit"].isin(["rank 6", "rank 7"]).sum() >= 20
    assert (stalls["cause"] == "Pipeline bubble").any()
