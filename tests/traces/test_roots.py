"""Blame goes to the cause, and the replay says what its fix is worth."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from traces.jobs import barrier, host, meet, megatron, pipeline, report_of, work
from traces.made import ALL_REDUCE, LOADER, group, kernel, label, seconds, write

from utilcard_widget import analyze

VERDICTS = {"slow_worker", "slow_stage", "uneven_work"}


def verdicts(report):
    return VERDICTS.intersection(report.findings["kind"])


def blame(report, column="seconds"):
    return dict(zip(report.culprits["culprit"], report.culprits[column], strict=True))


def test_an_even_pipeline_loses_only_its_bubble(tmp_path):
    report = report_of(tmp_path, pipeline(4, 2, lambda *_: 5000))
    assert (blame(report), verdicts(report)) == ({}, set())
    assert report.slowdown == pytest.approx(1, abs=1e-3)
    # Of 4 + 3 turns, each stage works in 4.
    assert seconds(report)["Pipeline bubble"] / report.duration_s == pytest.approx(3 / 7, abs=0.02)
    assert report.stalls["culprit"].isna().all()


@pytest.mark.parametrize("peers", [True, False], ids=["stated", "batched"])
@pytest.mark.parametrize("slow", [0, 4, 8])
def test_a_slow_worker_is_blamed_and_its_fix_priced_as_a_rerun_would(tmp_path, slow, peers):
    def usual(rank, *_):
        return 5000 + 7 * rank

    def slowed(rank, *_):
        return 9000 if rank == slow else usual(rank)

    report = report_of(tmp_path / "slow", pipeline(3, 3, slowed), peers=peers)
    fixed = report_of(tmp_path / "fixed", pipeline(3, 3, usual))
    assert verdicts(report) == {"slow_worker"}
    assert blame(report)[f"rank {slow}"] > 0.9 * sum(blame(report).values())
    gain_s = report.duration_s - fixed.duration_s
    assert blame(report, "saves_s")[f"rank {slow}"] == pytest.approx(gain_s, rel=0.03)
    assert not report.advice["action"].str.contains(f"rank (?!{slow})").any()


@pytest.mark.parametrize("slow", [None, 0, 7, 11])
def test_three_kinds_of_parallelism_with_batched_sends_and_jitter(tmp_path, slow):
    def job(name, slowed):
        random = np.random.default_rng(3)

        def length(rank):
            return round(random.normal(2000, 30) * (1.4 if rank == slowed else 1))

        return report_of(tmp_path / name, megatron(3, 2, 2, length))

    report = job("slow", slow)
    assert verdicts(report) == (set() if slow is None else {"slow_worker"})
    if slow is not None:
        gain_s = report.duration_s - job("fixed", None).duration_s
        assert blame(report)[f"rank {slow}"] > 0.9 * sum(blame(report).values())
        assert blame(report, "saves_s")[f"rank {slow}"] == pytest.approx(gain_s, rel=0.07)


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_heavy_stage_is_no_slow_worker(tmp_path, replicas):
    heavy = pipeline(3, replicas, lambda rank, *_: 8000 if rank // replicas == 1 else 5000)
    report = report_of(tmp_path / "heavy", heavy)
    even = report_of(tmp_path / "even", pipeline(3, replicas, lambda *_: 6000))
    assert verdicts(report) == {"slow_stage"}
    assert "Pipeline stage 2 of 3" in report.summary
    assert {*blame(report)} <= {f"rank {replicas + at}" for at in range(replicas)}
    assert report.slowdown == pytest.approx(report.duration_s / even.duration_s, rel=0.01)


def test_work_that_moves_from_rank_to_rank_is_uneven(tmp_path):
    lengths = np.random.default_rng(0).integers(2000, 9000, (6, 8)).tolist()
    programs = [[[work(each), meet(range(6))] for each in own] for own in lengths]
    report = report_of(tmp_path, programs)
    assert verdicts(report) == {"uneven_work"}
    ideal = np.mean(lengths, axis=0).sum() + 800
    assert report.slowdown == pytest.approx(report.duration_s * 1e6 / ideal)
    assert not report.advice["action"].str.contains(r"rank \d").any()


@settings(max_examples=12)
@given(st.permutations(range(6)), st.sampled_from(["work", "loader"]))
def test_a_delay_passed_through_other_groups_is_blamed_on_its_source(tmp_path_factory, ids, kind):
    """Pairs share a model, and each half of a pair shares gradients with its like."""

    def step(place):
        pair, half = divmod(place, 2)
        slow = [work(4000) if kind == "work" else host(4000, LOADER)] * (place == 0)
        layers = [work(1000), meet(sorted(ids[2 * pair : 2 * pair + 2]))] * 3
        return [*slow, *layers, work(300), meet(sorted(ids[half::2])), work(200)]

    programs = [[step(ids.index(rank))] * 4 for rank in range(6)]
    report = report_of(tmp_path_factory.mktemp("job"), programs)
    assert blame(report, "saves_s") == pytest.approx({f"rank {ids[0]}": 16e-3})
    assert ("its DataLoader" if kind == "loader" else "compute kernels") in report.summary


def test_two_slow_ranks_are_fixed_together_since_neither_fix_gains_alone(tmp_path):
    programs = [[[work(8000 if rank in (1, 4) else 5000), meet(range(6))]] * 5 for rank in range(6)]
    report = report_of(tmp_path, programs)
    finding = report.findings.set_index("kind").loc["slow_worker"]
    assert "rank 1 and rank 4 are slow" in finding["sentence"]
    assert finding["seconds"] == pytest.approx(15e-3)
    assert set(blame(report, "saves_s").values()) == {0}


def test_every_wait_counts_and_not_only_the_costliest(tmp_path):
    def step(rank, at):
        late, extra = (2, 3100) if at < 63 else (1, 3000)
        return [work(2000 + at % 7 * 50 + extra * (rank == late)), meet(range(4))]

    report = report_of(tmp_path, [[step(rank, at) for at in range(1000)] for rank in range(4)])
    assert [*blame(report, "stalls").items()] == [("rank 1", 937), ("rank 2", 63)]
    assert blame(report, "saves_s") == pytest.approx({"rank 1": 2.811, "rank 2": 0.1953})
    early = report.between(0, 0.2)
    assert [*blame(early)] == ["rank 2"]
    assert blame(early, "saves_s")["rank 2"] == pytest.approx(0.2 * 3100 / 5350, rel=0.02)


def test_one_long_pause_has_a_culprit_but_makes_no_slow_worker(tmp_path):
    def step(rank, at):
        pause = [host(50_000, "save_checkpoint")] * (rank == 0 and at == 2)
        return [*pause, work(5000), meet(range(4))]

    report = report_of(tmp_path, [[step(rank, at) for at in range(6)] for rank in range(4)])
    assert verdicts(report) == set()
    assert report.advice["action"][0].startswith("On rank 0, write checkpoints asynchronously")
    assert report.advice["saves_s"][0] == pytest.approx(0.05)


def test_a_wait_on_the_host_leads_to_the_rank_that_ended_it(tmp_path):
    def step(rank):
        return [work(45_000 if rank == 2 else 5000), barrier(range(4)), work(900), meet(range(4))]

    report = report_of(tmp_path, [[step(rank)] * 3 for rank in range(4)])
    assert blame(report, "saves_s") == pytest.approx({"rank 2": 0.12}, rel=0.03)
    assert seconds(report)["Waiting on a rank"] == pytest.approx(3 * 40.3e-3 * 3 / 4)


def test_ranks_that_all_wait_for_their_own_hosts_blame_no_one(tmp_path):
    def step(rank):
        return [
            work(5000 + 2000 * rank),
            host(40_000 - 2000 * rank, "log"),
            work(9),
            meet(range(4)),
        ]

    report = report_of(tmp_path, [[step(rank)] * 3 for rank in range(4)])
    assert blame(report) == {}


def test_the_victim_of_a_rank_with_no_trace_is_not_blamed(tmp_path):
    def step(rank):
        pair = [rank // 2 * 2, rank // 2 * 2 + 1]
        return [work(9000 if rank == 0 else 3000), meet(pair), meet([rank % 2, rank % 2 + 2])]

    report = report_of(tmp_path, [[step(rank)] * 5 for rank in range(4)], ranks=[1, 2, 3])
    assert (blame(report), verdicts(report)) == ({}, set())


def overlapped(rank, delay):
    """Four buckets are reduced behind the backward pass, which rank 1 starts `delay` late."""
    events, began = [], 0
    for step in range(3):
        own, free = began + delay * (rank == 1), began
        events += label(LOADER, began, own - began) * (own > began)
        for at in range(4):
            events += kernel(own + 2000 * at, 2000, launch=own + 10 * at)
            end = max(free, began + delay + 2000 * (at + 1)) + 1500
            start = max(free, own + 2000 * (at + 1))
            args = group("0", [0, 1, 2])
            events += kernel(start, end - start, ALL_REDUCE, launch=own + 10 * at + 5, args=args)
            free = end
        events += kernel(free, 500, launch=own + 50)
        events += label(f"ProfilerStep#{step}", began, free + 500 - began)
        began = free + 500
    return events


def test_the_replay_keeps_communication_hidden_behind_compute(tmp_path):
    for rank in range(3):
        write(tmp_path / f"{rank}.json", overlapped(rank, 12_000), rank, 3)
    report = analyze(tmp_path)
    assert blame(report, "saves_s") == pytest.approx({"rank 1": 36e-3}, rel=0.01)
    assert report.slowdown == pytest.approx(22 / 10, rel=0.01)


def test_what_ran_opens_with_the_culprit_against_its_peers(tmp_path):
    def step(rank):
        return [host(21_000 if rank == 2 else 1000, LOADER), work(30_000), meet(range(4))]

    report = report_of(tmp_path, [[step(rank)] * 3 for rank in range(4)])
    stall = report.stalls.dropna(subset="culprit").iloc[1]
    assert "rank 2 spent 20 ms longer in its DataLoader" in stall["evidence"]
    first = report.select(stall.name).events.iloc[0]
    assert first[["name", "device"]].tolist() == [LOADER, "rank 2"]
    assert first[["seconds", "peers_s"]].tolist() == pytest.approx([21e-3, 1e-3])


def test_a_missing_slow_rank_makes_no_stage_heavy(tmp_path):
    def length(rank, step, batch):
        return 15_000 if rank == 5 else 10_000 + 20 * rank

    report = report_of(tmp_path, pipeline(4, 2, length, batches=8), ranks={*range(8)} - {5})
    assert "slow_stage" not in report.findings["kind"].tolist()


@pytest.mark.parametrize("steps", [1, 2])
def test_one_step_has_a_culprit_but_it_takes_two_to_show_a_slow_worker(tmp_path, steps):
    lengths = [46_000, 47_500, 49_000, 50_000, 50_500, 51_500, 52_000, 80_000]
    programs = [
        [[work(length + 300 * at * (rank % 3)), meet(range(8))] for at in range(steps)]
        for rank, length in enumerate(lengths)
    ]
    report = report_of(tmp_path, programs)
    assert [*blame(report)] == ["rank 7"]
    assert "rank 7" in report.advice["action"][0]
    assert verdicts(report) == ({"slow_worker"} if steps == 2 else set())


def test_steps_that_only_vary_name_a_slow_worker_in_under_one_trace_of_twenty(tmp_path):
    named = []
    for ranks, steps, seed in product([2, 4], [1, 2, 3], range(8)):
        lengths = np.random.default_rng(seed).lognormal(10, 0.1, (ranks, steps)).round().tolist()
        programs = [[[work(each), meet(range(ranks))] for each in own] for own in lengths]
        named.append("slow_worker" in verdicts(report_of(tmp_path / str(len(named)), programs)))
    assert np.mean(named) < 0.05
