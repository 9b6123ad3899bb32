import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from recorder import driver as nvml
from recorder.driver import eventually

from utilcard_widget import read

UTILCARD = str(Path(sys.executable).with_name("utilcard"))
RECORD = [UTILCARD, "record", "-o", "run.csv", "--period", "0.02"]
COUNT_SIGNALS = """
import signal, time
seen = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: seen.append(number))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
print("seen", seen)
"""


def record(*arguments, **options):
    return subprocess.run([*RECORD, *arguments], capture_output=True, text=True, **options)


def test_the_command_keeps_its_streams_arguments_and_exit_code(driver):
    job = record("--", "sh", "-c", 'cat; echo "$@"; exit 7', "sh", "-o", "--", "a b", input="in ")
    assert (job.returncode, job.stdout) == (7, "in -o -- a b\n")
    assert job.stderr.startswith(f"utilcard: recording to {Path('run.csv').absolute()}\n")
    assert len(read("run.csv").samples) >= 2
    assert not [*Path("tmp").iterdir()]


def test_marks_reach_the_recording_and_credentials_do_not(driver, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    script = "from utilcard_widget import mark\nwith mark('Checkpoint write'): mark.step(5)"
    job = record("--", sys.executable, "-c", script, "--password=hunter2")
    run = read("run.csv")
    assert (run.stalls["cause"].tolist(), run.steps["step"].tolist()) == (["Checkpoint write"], [5])
    assert "hunter2" not in Path("run.csv").read_text() + job.stderr


@pytest.mark.parametrize("name", ["KILL", "TERM", "PIPE"])
def test_death_by_a_signal_is_reported_as_that(driver, name):
    assert record("--", "sh", "-c", f"kill -{name} $$").returncode == -signal.Signals[f"SIG{name}"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_once_and_the_recording_goes_on(driver, send, number):
    command = [*RECORD, "--", sys.executable, "-c", COUNT_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as job:
        job.stdout.readline()
        send(job.pid, number)
        driver["util.0"] = 11
        assert job.stdout.read() == f"seen [{int(number)}]\n"
    assert 11 in {*read("run.csv").samples["gpu_util"]}


def test_ctrl_c_at_a_terminal_arrives_once(driver):
    with pexpect.spawn(UTILCARD, [*RECORD[1:], "--", sys.executable, "-c", COUNT_SIGNALS]) as job:
        job.expect("ready")
        job.sendintr()
        job.expect(r"seen \[2\]")


def test_the_job_runs_when_recording_cannot_and_is_told_first(driver):
    driver["error.nvmlInitWithFlags"] = nvml.CRASH
    job = record("--", "sh", "-c", "echo started >&2; exit 3")
    assert job.returncode == 3
    assert job.stderr.endswith("without a recording.\nstarted\n")
    assert not Path("run.csv").exists()


def test_the_verdict_is_out_before_a_python_command_ends(driver):
    driver["count"] = 0
    Path("train.py").write_text(
        "import sys, time\ndef save_checkpoint():\n    time.sleep(1.5)\n"
        "save_checkpoint()\nsys.exit(5)"
    )
    with Path("said").open("w") as said:
        code = subprocess.call([*RECORD, "--", sys.executable, "train.py"], stderr=said)
        verdict = Path("said").read_text()
    assert code == 5
    assert "utilcard: Checkpoint write took" in verdict
    assert "the job ran train.py:3 in save_checkpoint" in verdict


def test_the_job_runs_when_the_driver_hangs(driver):
    driver["error.nvmlInitWithFlags"] = nvml.HANG
    impatient = (
        "from utilcard_widget.cli import main as cli; from utilcard_widget.recorder import sidecar;"
        "sidecar.START_TIMEOUT_S = 0.2; cli.main()"
    )
    job = subprocess.run([sys.executable, "-c", impatient, *RECORD[1:], "sh", "-c", "exit 3"])
    driver["error.nvmlInitWithFlags"] = nvml.DRIVER_NOT_LOADED
    assert job.returncode == 3


def test_the_job_runs_when_the_file_cannot_be_made(driver):
    Path("taken").touch()
    job = record("-o", "taken/run.csv", "--", "echo", "trained")
    assert (job.returncode, job.stdout) == (0, "trained\n")
    assert "without a recording" in job.stderr


def test_the_job_outlives_a_recorder_that_crashes(driver):
    crash = f"echo {nvml.CRASH} > $FAKE_NVML/error.nvmlDeviceGetPowerUsage; sleep 0.3; echo trained"
    job = record("--", "sh", "-c", crash)
    assert (job.returncode, job.stdout) == (0, "trained\n")
    assert len(read("run.csv").samples) >= 2


def test_a_requeued_job_records_beside_its_earlier_files(driver):
    for name in ("run.csv", "run-2.csv"):
        Path(name).write_text("precious")
    assert "run-3.csv" in record("--", "true").stderr
    assert Path("run.csv").read_text() == Path("run-2.csv").read_text() == "precious"
    record("--overwrite", "--", "true")
    assert len(read(["run.csv", "run-3.csv"]).samples) >= 4


@pytest.mark.parametrize(("command", "code"), [("no-such-program", 127), ("./nvml", 126)])
def test_a_command_that_cannot_run_exits_as_in_a_shell(driver, command, code):
    job = record("--", command)
    assert (job.returncode, command in job.stderr) == (code, True)
    assert not Path("run.csv").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_with_no_command_it_records_until_ended_and_the_file_opens(driver, number, code):
    with subprocess.Popen(RECORD, stderr=subprocess.PIPE) as recorder:
        recorder.stderr.readline()
        eventually(lambda: len(read("run.csv").samples) > 6)
        recorder.send_signal(number)
    assert recorder.returncode == code
    assert len(read("run.csv").samples) > 6


def test_with_no_command_and_no_driver_it_fails_in_one_line(driver):
    driver["error.nvmlInitWithFlags"] = nvml.DRIVER_NOT_LOADED
    result = record()
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "NVIDIA driver" in result.stderr


def test_preflight_finds_gpus_through_the_driver_and_prints_text_or_json(driver, monkeypatch):
    Path("topo.xml").write_text('<system><pci busid="0000:1B:00.0" class="0x030200"/></system>')
    monkeypatch.setenv("NCCL_TOPO_FILE", "topo.xml")

    def preflight(*options):
        return subprocess.run([UTILCARD, "preflight", *options], capture_output=True, text=True)

    assert json.loads(preflight("--json").stdout)["checks"][-1]["status"] == "pass"
    driver["count"] = 1
    text = preflight()
    assert "warn         nccl-topology-file" in text.stdout
    assert "Fix: Point NCCL_TOPO_FILE" in text.stdout
    assert (text.returncode, preflight("--strict").returncode) == (0, 1)
