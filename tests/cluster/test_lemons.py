"""A node is suspect only beyond chance."""

import numpy as np
import pandas as pd
import pytest

from utilcard_widget.cluster.lemons import node_table

NO_FAULTS = pd.DataFrame({"node": pd.Series(dtype=object), "time_s": pd.Series(dtype=float)})


def fleet(seed, nodes=1000, jobs=4000, lemon=None):
    """Busy and quiet nodes, large jobs that fail more often, and rank 0 often waited for."""
    rng, names = np.random.default_rng(seed), [f"n{n}" for n in range(nodes)]
    rows = []
    for job in range(jobs):
        size = rng.choice([1, 2, 4, 32], p=[0.6, 0.2, 0.17, 0.03])
        on = np.sort(rng.choice(nodes if size < 32 and job % 2 else nodes // 4, size, False))
        hours = rng.lognormal(1, 1)
        died = rng.random() < 2e-4 * size * hours + 0.5 * (lemon in on)
        state = "NODE_FAIL" if died else rng.choice(["FAILED", "COMPLETED"], p=[0.2, 0.8])
        late = on[0] if rng.random() < 0.4 else rng.choice(on) if rng.random() < 0.1 else None
        user = f"u{rng.integers(50)}"
        for n in on:
            slow = rng.random() < 0.002
            rows.append((f"j{job}", names[n], user, state, job, hours, n == on[0], n == late, slow))
    columns = ["job", "node", "user", "state", "end_s", "hours", "leads", "late", "slow"]
    stays = pd.DataFrame(rows, columns=columns).assign(failed_node=None)
    # Each fault is logged five times.
    struck, at_s = (
        rng.choice(names, nodes // 5).repeat(5),
        rng.uniform(0, 1e6, nodes // 5).repeat(5),
    )
    faults = pd.DataFrame({"node": struck, "time_s": at_s + rng.uniform(0, 60, len(at_s))})
    return stays.assign(waited_h=stays["late"] * 1.0), faults, names


def suspects(stays, faults, names):
    table = node_table(stays, faults, names)
    return table.index[table["suspect"]].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_fleet_of_a_thousand_nodes_has_no_suspect(seed):
    assert suspects(*fleet(seed)) == []


def test_only_an_unusual_count_is_evidence_and_the_rest_are_ranked_by_what_they_cost():
    table = node_table(*fleet(0, 200, 800))
    plain = table[table["evidence"].isna()]
    assert len(plain) > 0.95 * len(table) and plain["failed_jobs"].any()
    assert plain["caused_gpu_hours"].is_monotonic_decreasing


def test_a_node_that_kills_jobs_is_named_and_those_beside_it_are_not():
    assert suspects(*fleet(0, lemon=120)) == ["n120"]


def test_a_node_with_a_slow_clock_in_job_after_job_is_named():
    stays, faults, names = fleet(0, 200, 800)
    stays.loc[stays.index[stays["node"] == "n7"][:10], "slow"] = True
    assert suspects(stays, faults, names) == ["n7"]


def with_failures(stays, nodes, state, users):
    rows = [
        {"job": f"bad{n}", "node": node, "user": user, "state": state, "end_s": 0.5 + n / 1e3}
        for n, user in enumerate(users)
        for node in nodes
    ]
    calm = {"hours": 1.0, "leads": False, "late": False, "slow": False, "waited_h": 0.0}
    return pd.concat([stays, pd.DataFrame(rows).assign(**calm)], ignore_index=True)


def test_one_users_bug_is_not_the_nodes_fault_but_everyones_failures_are():
    stays, _, names = fleet(0, 200, 800)
    one, many = ["u1"] * 60, [f"v{n}" for n in range(60)]
    assert suspects(with_failures(stays, ["n99"], "FAILED", one), NO_FAULTS, names) == []
    assert suspects(with_failures(stays, ["n99"], "FAILED", many), NO_FAULTS, names) == ["n99"]


def test_nodes_that_only_fail_together_are_not_told_apart():
    stays, _, names = fleet(0, 200, 800)
    stays = with_failures(
        stays[stays["state"] != "NODE_FAIL"], ["n98", "n99"], "NODE_FAIL", "ab" * 6
    )
    table = node_table(stays, NO_FAULTS, names)
    assert not table["suspect"].any()
    assert {*table.index[:2]} == {"n98", "n99"}
    assert "always on n98 and n99 together" in table["evidence"].iloc[0]
    stays["failed_node"] = np.where(stays["state"] == "NODE_FAIL", "n99", None)
    assert suspects(stays, NO_FAULTS, names) == ["n99"]
