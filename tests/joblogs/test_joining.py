"""Steps, phases and faults on the samples' timeline."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblogs.made import (
    START,
    at,
    exited,
    failed_run,
    samples,
    step_times,
    timeout,
    titan,
    titan_steps,
    write,
    xid,
)

from utilcard_widget import Run, analyze, demo, read
from utilcard_widget.sources.joblogs.counters import counted


def table(times_s, name="time"):
    return pd.DataFrame({name: times_s, "step": np.arange(1, len(times_s) + 1)})


def first_step_s(report):
    return (report.run.steps["time"].iloc[0] - START).total_seconds()


def finding(report, kind):
    (row,) = report.findings[report.findings["kind"] == kind].itertuples()
    return row


def beside(tmp_path, frame, steps, **options):
    steps.to_csv(write(tmp_path, frame) / "steps.csv", index=False)
    return analyze(read(tmp_path, **options))


def test_the_chain_is_one_event(tmp_path):
    report = analyze(failed_run(tmp_path))
    told = finding(report, "failure")
    for part in (
        "At 9:58 on node-4 / gpu 3: Xid 74: an NVLink error. It usually points to the hardware.",
        "node-4 arrived late, 12 GPUs waited for 2m 02s, NCCL timed out",
        "the job crashed, restarted and lost 185 steps",
    ):
        assert part in told.sentence
    assert report.incidents["kind"].tolist() == ["xid", "nccl_timeout", "crash"]
    first = report.advice.iloc[0]
    assert first["action"].startswith("Have node-4 / gpu 3")
    assert told.seconds == pytest.approx(200, abs=35)
    assert first["saves_s"] == pytest.approx(told.seconds + 185 * 2, rel=0.05)  # With its steps.
    assert not report.advice["action"].str.contains("restarted|Look into|more often").any()
    assert "Xid 74" in report.stalls["evidence"].iloc[1]
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_a_narrower_window_has_only_its_own_incidents(tmp_path):
    report = analyze(failed_run(tmp_path))
    assert report.between(500, 700).incidents[["time_s", "kind"]].values.tolist() == [[98, "xid"]]
    assert report.between(0, 500).incidents.empty


def test_a_save_names_its_stall_and_is_charged_nothing(tmp_path):
    folder = failed_run(tmp_path)
    report, alone = analyze(folder), analyze(folder / "gpus.csv")
    assert (alone.stalls["cause"].iloc[0], report.stalls["cause"].iloc[0]) == (
        "Host-side stall",
        "Checkpoint write",
    )
    assert "a checkpoint at 3:20, which took 30 s" in report.stalls["evidence"].iloc[0]
    assert report.idle_s == pytest.approx(alone.idle_s)


def test_a_short_save_does_not_name_a_long_stall(tmp_path):
    lines = [*titan_steps(step_times((0, 200))), titan(200, "Saving checkpoint")]
    lines += [titan(210, "Saved checkpoint"), *titan_steps(step_times((400, 900)), 101)]
    (stall,) = analyze(write(tmp_path, samples([(200, 400)]), train=lines)).stalls.itertuples()
    assert stall.cause == "Host-side stall"
    assert "a checkpoint at 3:20, which took 10 s" in stall.evidence


@pytest.mark.parametrize("ending", [[exited(802)], []], ids=["dated", "undated"])
def test_a_crashed_job_is_not_told_to_release_its_gpus(tmp_path, ending):
    lines = titan_steps(step_times((0, 700), step_s=100))
    frame = samples(empty=[(800, 1200)])
    assert "Release" in analyze(write(tmp_path, frame, train=lines)).advice["action"][0]
    lines += ["Traceback (most recent call last):", '  File "a.py"', "KeyError: 'x'", *ending]
    advice = analyze(write(tmp_path, frame, train=lines)).advice
    assert advice["action"][0].startswith("Fix the crash")
    assert not advice["action"].str.contains("Release").any()


@pytest.mark.parametrize(
    "lines",
    [
        ["Traceback (most recent call last):", "ConnectionError: wandb", *titan_steps([9], 4)],
        ["Traceback (most recent call last):", "ImportError: apex", *["evaluating"] * 200],
        ["Traceback (most recent call last):", "SignalException: Process 7 got signal: 15"],
        ["Traceback (most recent call last):", "KeyboardInterrupt"],
        ["Exception ignored in: <x>", "Traceback (most recent call last):", "OSError: closed"],
        [
            "slurmstepd: error: *** JOB 7 ON node-1 CANCELLED AT 2026-03-02T09:00:09 ***",
            "srun: error: node-1: task 0: Killed",
        ],
    ],
)
def test_what_is_no_crash(tmp_path, lines):
    assert read(write(tmp_path, train=[*titan_steps([2, 4, 6]), *lines])).incidents.empty


def test_errors_that_stop_nothing_are_still_a_finding(tmp_path):
    lines = [xid(5 * n, 63, "52") for n in range(-10, 185)]
    report = analyze(write(tmp_path, samples(nodes=3), **{"dmesg-node-2": lines}))
    told = finding(report, "faults")
    assert (told.device, told.number) == ("node-2", 185)
    assert told.sentence.startswith("node-2 logged 185 Xid errors. At 0:00 on node-2 / gpu 2")
    assert "Outside the window, and so not shown: 10 incidents." in report.notes


def test_a_bus_id_alone_picks_no_node_and_another_hosts_fault_backs_no_stall(tmp_path):
    logs = {"dmesg": [xid(50, 79)], "syslog": [xid(200, 79, host="node-9")]}
    report = analyze(write(tmp_path, samples([(200, 260)], nodes=2), **logs))
    places = report.incidents[["group", "device"]].fillna("").values.tolist()
    assert places == [["", "0000:9b:00"], ["node-9", "0000:9b:00"]]
    assert "Xid" not in report.stalls["evidence"].iloc[0]


def test_a_dmesg_with_no_dates_is_told_but_not_drawn(tmp_path):
    lines = ["[ 8640.123456] NVRM: Xid (PCI:0000:43:00): 48, pid=1, An uncorrectable error"]
    report = analyze(write(tmp_path, samples(), dmesg=lines))
    assert report.incidents["time_s"].isna().tolist() == [True]
    assert finding(report, "faults").device == "gpu 1"
    assert any("dmesg -T" in note for note in report.notes)


def test_switch_and_bus_errors(tmp_path):
    said = (
        "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 63 LTSSM Fault Up",
        "nvidia 0000:43:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer",
        "nvme 0000:34:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Data Link Layer",
    )
    lines = [f"{at(9 * n, '%Y-%m-%dT%H:%M:%S')} host kernel: {text}" for n, text in enumerate(said)]
    incidents = analyze(write(tmp_path, samples(), kern=lines)).incidents
    assert incidents[["kind", "device"]].fillna("").values.tolist() == [
        ["link", ""],
        ["link", "gpu 1"],
    ]


def test_a_counter_that_holds_its_last_error_is_one_incident():
    frame = samples()
    time_s, own = (frame["time"] - START).dt.total_seconds(), frame["device"] == "gpu 2"
    frame["DCGM_FI_DEV_XID_ERRORS"] = np.where(
        own, 79 * (time_s >= 300), 31 * (frame["device"] == "gpu 0")
    )
    frame["DCGM_FI_DEV_PCIE_REPLAY_COUNTER"] = 7 + own * (time_s - 500).clip(0, 40)
    incidents = analyze(Run(samples(), incidents=counted(frame))).incidents
    rows = incidents[["time_s", "kind", "device"]].fillna(-1).values.tolist()
    assert rows == [[300, "xid", "gpu 2"], [502, "link", "gpu 2"], [-1, "xid", "gpu 0"]]
    assert incidents["text"][1] == "Corrected PCIe errors. (40 times)"


def test_a_timeout_reaches_back_to_the_fault_before_it_with_no_telemetry(tmp_path):
    logs = {"train": [*titan_steps(step_times((0, 100))), timeout(220)], "dmesg": [xid(101, 79)]}
    assert "fallen off the bus" in finding(analyze(write(tmp_path, **logs)), "failure").sentence


@pytest.mark.parametrize("zero_s", [0, 100, 5e6])
def test_a_clock_of_its_own_is_placed_by_its_pauses(tmp_path, zero_s):
    frame = samples([(400, 440), (800, 820)], empty=[(0, 300)])
    times_s = step_times((300, 400), (440, 800), (820, 1100)) - 300 + zero_s
    assert first_step_s(beside(tmp_path, frame, table(times_s))) == pytest.approx(302, abs=3)


def test_steps_given_in_seconds_are_not_drawn_inside_start_up():
    frame = samples([(400, 440)], empty=[(0, 300)])
    times_s = step_times((300, 400), (440, 1100))
    assert analyze(frame, steps=table(times_s)).run.steps["time"].tolist() == times_s.tolist()
    assert first_step_s(analyze(frame, steps=table(times_s - 300))) == pytest.approx(302, abs=3)


def test_where_two_offsets_fit_alike_the_user_is_asked(tmp_path):
    frame = samples([(n, n + 30) for n in (200, 500, 800)])
    steps = table(step_times((400, 500), (530, 600)) - 400, "elapsed")
    report = beside(tmp_path, frame, steps)
    assert "time" not in report.run.steps
    assert any("pass offsets_s=" in note for note in report.notes)
    assert pickle.loads(pickle.dumps(report)).notes == report.notes
    assert first_step_s(beside(tmp_path, frame, steps, offsets_s={"steps.csv": 400})) == 402


def paced(*stretches, noise=0.02, seed=0):
    step_s = np.concatenate([np.full(steps, each_s) for steps, each_s in stretches])
    return np.cumsum(step_s * np.random.default_rng(seed).lognormal(0, noise, len(step_s)))


def test_a_slowdown_says_what_changed():
    frame = samples()
    hot = (frame["device"] == "gpu 2") & (frame["time"] >= START + pd.Timedelta(600, "s"))
    frame = frame.assign(sm_clock_mhz=np.where(hot, 1400.0, 1980), temperature_c=60.0 + 28 * hot)
    slow = finding(analyze(frame, steps=table(paced((600, 1.0), (400, 1.4)))), "slowdown")
    assert (slow.device, slow.number) == ("gpu 2", 601)
    assert (slow.seconds, slow.percent) == pytest.approx((160, 40), rel=0.03)
    assert "clock fell from 1,980 to 1,400 MHz on gpu 2" in slow.sentence
    assert "temperature rose from 60 to 88 °C" in slow.sentence


def test_a_steady_climb_is_told_as_one():
    times_s = np.cumsum(np.linspace(0.5, 1, 1000))
    slow = finding(analyze(samples(), steps=table(times_s)), "slowdown")
    assert "crept up" in slow.sentence
    assert slow.seconds == pytest.approx(250, rel=0.1)


@pytest.mark.parametrize(
    "times_s",
    [
        *(paced((1000, 1.0), noise=0.3, seed=seed) for seed in range(5)),
        paced((300, 1.0), (200, 1.6), (400, 1.0)),
        paced((20, 3.0), (900, 1.0)),
        paced(*[(99, 1.0), (1, 30.0)] * 8, (2, 30.0)),
        np.floor(paced((2000, 0.4))),
        np.floor(paced((700, 1.5))),
    ],
)
def test_noise_pauses_and_spells_that_pass_are_no_slowdown(times_s):
    assert "slowdown" not in {*analyze(samples(), steps=table(times_s)).findings["kind"]}


def test_the_log_states_what_mfu_needs(tmp_path):
    lines = [
        titan(0, "CUDA capacity: NVIDIA H100 80GB HBM3 with 79.11GiB memory"),
        titan(0, "Model llama3 8B size: 8,000,000,000 total parameters"),
        titan(
            0,
            "Trainer is initialized with local batch size 2, global batch size 8, "
            "gradient accumulation steps 1, sequence length 8192, total steps 10",
        ),
        *titan_steps(step_times((0, 1198))),
    ]
    mfu_pct = analyze(write(tmp_path, samples(), train=lines)).capacity.training_mfu_pct
    assert mfu_pct == pytest.approx(100 * 6 * 8e9 * 8 * 8192 / (2 * 4 * 989.4e12), rel=0.01)


def test_the_simulators_steps_hold_no_slowdown():
    assert "slowdown" not in {*analyze(demo()).findings["kind"]}


def test_running_out_of_memory_is_no_failure_if_the_job_goes_on(tmp_path):
    lines = [titan(1, "CUDA out of memory. Tried to allocate 2.00 GiB"), *titan_steps([102, 104])]
    report = analyze(write(tmp_path, samples(empty=[(0, 100)]), train=lines))
    assert report.findings["kind"].tolist() == ["faults"]
    assert not report.advice["action"].str.contains("memory").any()


def test_steps_takes_a_training_log(tmp_path):
    folder = failed_run(tmp_path)
    report = analyze(folder / "gpus.csv", steps=folder / "train.log")
    assert report.stalls["cause"].iloc[0] == "Checkpoint write"
    assert report.incidents["kind"].tolist() == ["nccl_timeout", "crash"]
    again = analyze(folder, steps=folder / "train.log")
    assert again.to_dict() == analyze(folder).to_dict()


def test_an_old_log_in_the_folder_does_not_displace_this_runs(tmp_path):
    old = titan_steps(step_times((-900_000, -898_000)))
    write(tmp_path, old=old)
    frame, times_s = samples([(400, 440)], empty=[(0, 300)]), step_times((300, 400), (440, 1100))
    report = beside(tmp_path, frame, table(times_s + 5e6))
    assert first_step_s(report) == pytest.approx(302, abs=3)
    assert any("old.log" in note and "left out" in note for note in report.notes)


def test_errors_that_never_stop_explain_no_stall(tmp_path):
    lines = [xid(20 * n, 74) for n in range(60)]
    report = analyze(write(tmp_path, samples([(400, 440), (800, 840)]), dmesg=lines))
    assert report.findings["kind"].tolist() == ["faults"]


@pytest.mark.parametrize(("code", "advised"), [(119, True), (63, False), (13, False)])
def test_a_machines_fault_gets_advice_though_it_stopped_nothing(tmp_path, code, advised):
    advice = analyze(write(tmp_path, samples(), dmesg=[xid(50, code)])).advice
    assert advice["action"].str.startswith("Have gpu 3 checked").any() == advised


def test_a_fault_at_the_same_time_each_day_is_one_each_day(tmp_path):
    run = read(write(tmp_path, dmesg=[xid(86_400 * day, 13) for day in range(3)]))
    assert run.incidents["time"].dt.day.tolist() == [2, 3, 4]


def test_a_steps_length_is_not_its_number():
    steps = pd.DataFrame({"time": [2, 4, 6], "step_ms": 2000, "Step": [1, 2, 3]})
    assert analyze(samples(), steps=steps).run.steps["step"].tolist() == [1, 2, 3]
