import ctypes
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pynvml
import pytest
from recorder import driver as nvml
from recorder.driver import eventually

from utilcard_widget import TelemetryError, UtilCard, analyze, mark, read, record

HOST = socket.gethostname()


def first_samples():
    with record(period_s=60) as run:
        return run().samples.set_index("device")


def test_every_signal_is_recorded_in_our_units(driver):
    driver["gpm.0"] = driver["gpm.1"] = 1
    driver["util.1"] = 0
    samples = first_samples()
    assert samples.loc["gpu 0"].drop("time").to_dict() == {
        "group": HOST,
        "gpu_util": 90,
        "sm_active": 67.5,
        "sm_occupancy": 33.75,
        "memory_gb": 30,
        "memory_total_gb": 80,
        "power_w": 640.5,
        "power_limit_w": 700,
        "sm_clock_mhz": 1980,
        "temperature_c": 64,
        "throttle": 0x24,
    }
    assert samples.loc["gpu 1", ["gpu_util", "sm_active"]].tolist() == [0, 0]
    assert abs(pd.Timestamp.now("UTC") - samples["time"].max()) < pd.Timedelta("10min")


def test_a_recording_is_a_live_source_and_stays_readable(driver):
    with record(period_s=0.02) as run:
        assert run.refresh_s == 1
        assert analyze(run).metric == "gpu_util"
        before = len(run().samples)
        eventually(lambda: len(run().samples) > before + 4)
    assert run.refresh_s is None
    assert run().gpu == "NVIDIA H100 80GB HBM3"
    assert analyze(run).mean_occupancy_pct == 90


def test_a_card_grows_while_the_job_runs(driver):
    with record(period_s=0.02) as run:
        card = UtilCard(run)
        try:
            eventually(lambda: card.state == "ready")
            with mark("Checkpoint write"):
                eventually(lambda: "Checkpoint write" in {*card.report.stalls["cause"]})
        finally:
            card.close()


def test_stopping_releases_everything(driver):
    driver["gpm.0"] = 1
    counters = [ctypes.c_int.in_dll(driver.library, name) for name in ("users", "samples_held")]
    before = [counter.value for counter in counters], dict(os.environ)
    run = record()
    run.stop()
    run.stop()
    eventually(lambda: all(t.name != "utilcard-recorder" for t in threading.enumerate()))
    assert ([counter.value for counter in counters], dict(os.environ)) == before
    del run
    assert not [*Path("tmp").iterdir()]


def test_sm_activity_is_whole_at_periods_shorter_than_gpm_allows(driver):
    driver["count"] = driver["gpm.0"] = 1
    with record(period_s=0.02) as run:
        driver["util.0"] = 40
        eventually(lambda: run().samples["sm_active"].iloc[-1] == 30)
    assert run().samples["sm_active"].notna().all()


@pytest.mark.parametrize("code", [nvml.NOT_SUPPORTED, nvml.NO_PERMISSION, nvml.UNKNOWN])
@pytest.mark.parametrize(
    ("call", "lost"),
    [
        ("nvmlDeviceGetPowerUsage", {"power_w"}),
        ("nvmlGpmSampleGet", {"sm_active", "sm_occupancy"}),
        ("occupancy", {"sm_occupancy"}),
    ],
)
def test_a_field_the_driver_refuses_is_missing_and_the_rest_is_kept(driver, call, lost, code):
    driver["gpm.0"] = 1
    whole = {*first_samples()}
    driver[f"error.{call}"] = code
    assert whole - {*first_samples()} == lost


def test_drivers_with_other_generations_of_a_call_still_give_the_field(driver):
    for call in ("MemoryInfo_v2", "Temperature", "CurrentClocksEventReasons"):
        driver[f"error.nvmlDeviceGet{call}"] = nvml.FUNCTION_NOT_FOUND
    gpu = first_samples().loc["gpu 0"]
    assert gpu[["memory_gb", "temperature_c", "throttle"]].tolist() == [30.5, 64, 0x24]


def test_a_vanished_gpu_is_no_data_and_the_others_go_on(driver, caplog):
    with record(period_s=0.02) as run:
        eventually(lambda: len(run().samples) > 10)
        driver["error.1"] = nvml.GPU_IS_LOST
        eventually(lambda: run().samples["device"].value_counts().diff().abs().max() > 20)
    assert run().notes == (f"{HOST}: gpu 1 stopped answering: GPU is lost.",)
    assert caplog.text.count("GPU is lost") == 1
    assert run().samples["gpu_util"].min() == 90
    assert "No data" in {*analyze(run).budget["bucket"]}


def test_a_gpu_that_comes_back_is_recorded_again(driver):
    driver["count"] = 1
    with record(period_s=0.02) as run:
        driver["error.0"] = nvml.UNKNOWN
        eventually(lambda: run().notes)
        driver["util.0"], driver["error.0"] = 55, 0
        eventually(lambda: run().samples["gpu_util"].iloc[-1] == 55)


def test_a_gpu_out_of_reach_is_named_and_the_others_keep_their_numbers(driver):
    driver["error.0"] = nvml.NO_PERMISSION
    with record() as run:
        assert {*run().samples["device"]} == {"gpu 1"}
        assert "gpu 0 is not recorded: Insufficient Permissions" in run().notes[0]


def test_mig_instances_are_devices_and_the_boards_power_is_not_multiplied(driver):
    driver["count"] = driver["mig.0"] = driver["gpm.0"] = 1
    samples = first_samples()
    assert samples["sm_active"].to_dict() == {"gpu 0 mig 1": 66.5, "gpu 0 mig 5": 62.5}
    assert samples["memory_total_gb"].tolist() == [40, 40]
    assert not {"power_w", "gpu_util"} & {*samples}


def test_a_hung_driver_does_not_hold_the_job(driver):
    with record(period_s=0.01) as run:
        driver["error.nvmlDeviceGetClockInfo"] = nvml.HANG
        eventually(
            lambda: pd.Timestamp.now("UTC") - run().samples["time"].max() > pd.Timedelta("0.3s")
        )
    assert run.refresh_s is None
    driver["error.nvmlDeviceGetClockInfo"] = 0
    eventually(lambda: all(t.name != "utilcard-recorder" for t in threading.enumerate()))


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("error.nvmlInitWithFlags", nvml.DRIVER_NOT_LOADED, "Driver Not Loaded"),
        ("error.nvmlInitWithFlags", nvml.VERSION_MISMATCH, "version mismatch"),
        ("count", 0, "no GPU"),
    ],
)
def test_with_no_gpu_it_says_so_and_keeps_marks_and_steps(driver, setting, value, message):
    driver[setting] = value
    with record() as run, mark("Evaluation"):
        mark.step(1)
    assert message in run().notes[0]
    assert (run().stalls["cause"].tolist(), run().steps["step"].tolist()) == (["Evaluation"], [1])
    assert analyze(run).empty


def test_a_power_limit_holds_until_it_changes(driver):
    with record(period_s=0.02) as run:
        driver["limit.1"] = 350
        eventually(lambda: run().samples["power_limit_w"].iloc[-1] == 350)
    limits = run().samples.groupby("device", observed=True)["power_limit_w"].unique()
    assert limits.map(list).to_dict() == {"gpu 0": [700], "gpu 1": [700, 350]}


def test_each_fault_is_one_incident_and_old_ecc_errors_are_none(driver):
    driver["ecc.0"] = 5
    with record(period_s=0.02) as run:
        driver["xid.1"] = 79
        eventually(lambda: len(run().incidents))
        driver["ecc.0"] = 7
        eventually(lambda: len(run().incidents) > 1)
        before = len(run().samples)
        eventually(lambda: len(run().samples) > before + 6)
    xid, ecc = run().incidents.itertuples()
    assert (xid.kind, xid.device, "fallen off the bus" in xid.text) == ("xid", "gpu 1", True)
    assert (ecc.kind, ecc.device, ecc.text) == ("ecc", "gpu 0", "2 uncorrectable ECC errors.")


def test_an_existing_file_is_replaced_only_when_asked(driver):
    Path("run.csv").write_text("precious")
    with pytest.raises(TelemetryError, match="overwrite=True"):
        record("run.csv")
    assert Path("run.csv").read_text() == "precious"
    record("run.csv", period_s=60, overwrite=True).stop()
    assert len(read("run.csv").samples) == 2


def test_each_node_can_name_its_own_file(driver):
    record("logs/{host}.csv").stop()
    assert [path.name for path in Path("logs").iterdir()] == [f"{HOST}.csv"]
    for folder in ("logs", "new/"):
        record(folder).stop()
        assert len([*Path(folder).glob(f"utilcard-{HOST}-*.csv")]) == 1


@pytest.mark.parametrize("period_s", [0, -1, float("nan"), float("inf")])
def test_an_impossible_period_is_refused(period_s):
    with pytest.raises(TelemetryError, match="period"):
        record(period_s=period_s)


def test_a_full_disk_stops_nothing_and_loses_nothing_once_there_is_room(driver):
    script = """
import os, resource, sys, time
from utilcard_widget import mark, record
with record("run.csv", period_s=0.02):
    with mark("Checkpoint write"):
        full = os.path.getsize("run.csv") + 333
        resource.setrlimit(resource.RLIMIT_FSIZE, (full, -1))
        while os.path.getsize("run.csv") < full:
            time.sleep(0.02)
    mark.step(1)
    print(flush=True)
    input()
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    mark.step(2)
    input()
assert not {"numpy", "pandas"} & set(sys.modules)
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as job:
        job.stdout.readline()
        assert "may have a gap: File too large." in job.stderr.readline()
        assert {*read("run.csv").samples["power_w"]} == {640.5}
        print(file=job.stdin, flush=True)
        eventually(lambda: "could not be written" in " ".join(read("run.csv").notes))
        print(file=job.stdin, flush=True)
        assert (job.stdout.read(), job.stderr.read()) == ("", "")
    run = read("run.csv")
    assert job.returncode == 0
    assert run.steps["step"].tolist() == [1, 2]
    assert run.stalls["end"].notna().tolist() == [True]
    assert run.samples.drop_duplicates()["device"].value_counts().nunique() == 1


def test_a_real_gpu_gives_plausible_samples():
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        pytest.skip("needs an NVIDIA GPU")
    with record(period_s=0.2) as run:
        eventually(lambda: run().samples["device"].value_counts().min() >= 3)
    samples = run().samples
    assert (samples["memory_gb"] <= samples["memory_total_gb"]).all()
    for column in {"gpu_util", "sm_active", "sm_occupancy"} & {*samples}:
        assert samples[column].dropna().between(0, 100).all()
    assert not analyze(run).empty
    pynvml.nvmlShutdown()


def test_mig_before_hopper_says_why_there_is_no_activity(driver):
    driver["count"] = driver["mig.0"] = 1
    with record() as run:
        report = analyze(run)
    assert report.empty
    assert "MIG mode" in " ".join(report.notes)
    assert "DCGM" in " ".join(report.notes)
