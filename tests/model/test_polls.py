"""Rows in poll order take a shortcut, which must change nothing."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from utilcard_widget import analyze, demo


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([0, 50, 2000, 4999]), st.sampled_from([0, 30, 900]))
def test_hosts_out_of_phase_read_the_same_in_any_order(seed, apart_ms, jitter_ms):
    rng = np.random.default_rng(seed)
    samples = demo(["hidden_wait", "checkpoint"], devices=48, samples=120, seed=seed).samples
    host = pd.factorize(samples["group"])[0]
    late_ms = rng.integers(0, apart_ms + 1, 6)[host] + rng.integers(0, jitter_ms + 1, len(host))
    samples = samples.assign(time=samples["time"] + late_ms.astype("timedelta64[ms]"))
    ordered, shuffled = analyze(samples), analyze(samples.sample(frac=1, random_state=seed))
    for table in ("budget", "stalls", "devices"):
        pd.testing.assert_frame_equal(getattr(ordered, table), getattr(shuffled, table))


def test_a_host_that_stamps_its_gpus_into_the_next_period_stays_in_one_poll():
    samples = demo("checkpoint", devices=64, samples=120, period_s=5).samples
    host, gpu = (pd.factorize(samples[name])[0] for name in ("group", "device"))
    late_ms = np.linspace(0, 4998, 8).astype(int)[host] + gpu
    samples = samples.assign(time=samples["time"] + late_ms.astype("timedelta64[ms]"))
    ordered, shuffled = analyze(samples), analyze(samples.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(ordered.stalls, shuffled.stalls)
    assert "No data" not in ordered.budget["bucket"].tolist()


def test_the_period_of_a_long_log_does_not_lock_on_to_its_loggers_rhythm():
    for offset in range(3):  # `date +%s` in a loop of 4/3 s leaves gaps of 1, 1 and 2.
        time_s = (np.arange(545_000) + offset) * 4 // 3
        samples = pd.DataFrame({"time": time_s, "device": "gpu 0", "gpu_util": 90.0})
        assert analyze(samples).period_s == 1


def test_labels_that_span_many_blocks_are_each_rows_own():
    rng = np.random.default_rng(0)
    poll, gpu = np.divmod(np.arange(1_200_000), 200)
    samples = pd.DataFrame(
        {"time": poll, "device": gpu % 8, "group": gpu // 8, "gpu_util": gpu / 2}
    )
    samples["group"] = samples["group"].map("node {}".format).where(poll > 2000, "node 0")
    samples["device"] = pd.Series(np.where(poll > 2000, gpu % 8, gpu)).map("gpu {}".format)
    samples = samples[(rng.random(len(poll)) > 0.01) | (poll < 4000)]
    for kind in ("string[pyarrow]", object):
        run = analyze(samples.astype({"device": kind, "group": kind}), detect=False).run
        for name in ("device", "group"):
            assert run.samples[name].tolist() == samples[name].tolist()
