"""Rotation by the real logrotate, under a logger that writes as `>` does."""

import os
import subprocess

import pandas as pd
import pytest

from utilcard_widget import read
from utilcard_widget.sources.files.follow import follow

HEADER = "timestamp, index, utilization.gpu [%], memory.used [MiB]\n"
POLLS = 1200  # Over 64 kB at a time.


class Logger:
    def __init__(self, path):
        self.path, self.polls = path, 0
        self.reopen()

    def reopen(self):
        self.file = self.path.open("wb", buffering=0)
        self.file.write(HEADER.encode())

    def write(self, polls=POLLS):
        for poll in range(self.polls, self.polls + polls):
            at = pd.Timestamp("2026-03-02 09:00") + pd.Timedelta(poll, "s")
            rows = (
                f"{at:%Y/%m/%d %T}.10{gpu}, {gpu}, {poll % 97} %, 61000 MiB\n" for gpu in (0, 1)
            )
            self.file.write("".join(rows).encode())
        self.polls += polls

    def is_all_in(self, run):
        samples = run.samples.sort_values("time")
        assert samples["gpu_util"].tolist() == [n // 2 % 97 for n in range(2 * self.polls)]
        assert ("group" in samples, run.notes) == (False, ())


@pytest.fixture
def logger(tmp_path):
    (tmp_path / "logs" / "old").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    logger = Logger(tmp_path / "logs" / "smi.csv")
    yield logger
    logger.file.close()


def rotate(logger, directives):
    folder = logger.path.parents[1]
    lines = "\n".join(["rotate 5", *directives.split(", ")])
    (config := folder / "rotate.conf").write_text(f"{logger.path} {{\n{lines}\n}}\n")
    config.chmod(0o644)
    logger.path.parent.chmod(0o755)
    path = f"{os.environ['PATH']}:/usr/sbin"
    command = ["logrotate", "--force", "--state", folder / "state", config]
    subprocess.run(command, check=True, env={"PATH": path})


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize(
    ("directives", "reopens"),
    [
        ("copytruncate", False),
        ("copytruncate, compress", False),
        ("create", False),
        ("create", True),
        ("create, compress", False),
        ("create, compress", True),
        ("nocreate, olddir ../elsewhere", False),
        ("nocreate, olddir ../elsewhere, compress", True),
        ("create, olddir old", True),
    ],
)
def test_a_followed_log_keeps_every_row_once(directives, reopens, whole_folder, logger):
    source = follow(logger.path.parent if whole_folder else logger.path)
    logger.write()
    logger.is_all_in(source())
    for _ in range(2 if reopens or "copytruncate" in directives else 1):
        logger.write(10)
        rotate(logger, directives)
        logger.is_all_in(source())
        if reopens:
            logger.file.close()
            logger.reopen()
        for polls in (1, POLLS):
            logger.write(polls)
            logger.is_all_in(source())


def test_a_file_rotated_away_between_two_refreshes_is_read(logger):
    source = follow(logger.path)
    logger.write()
    source()
    for _ in range(2):
        rotate(logger, "copytruncate, compress")
        logger.write()
    logger.is_all_in(source())


@pytest.mark.parametrize("directives", ["copytruncate", "copytruncate, compress, dateext"])
def test_a_folder_read_after_rotation_has_every_row(directives, logger):
    logger.write()
    rotate(logger, directives)
    logger.write()
    logger.is_all_in(read(logger.path.parent))


@pytest.mark.parametrize("headless", [False, True])
def test_a_rotated_log_that_rsync_keeps_replacing_loses_nothing(headless, tmp_path):
    (there := tmp_path / "there").mkdir()
    (here := tmp_path / "here").mkdir()
    logger, source = Logger(there / "gpu.csv"), follow(here)

    def synced():
        for path in there.iterdir():
            (tmp_path / "part").write_bytes(path.read_bytes())
            (tmp_path / "part").replace(here / path.name)
        return source()

    logger.write(100)
    synced()
    logger.path.rename(there / "gpu.csv.1")
    logger.reopen()
    if headless:
        logger.file = logger.path.open("wb", buffering=0)
    for _ in range(3):
        logger.write(20)
        logger.is_all_in(synced())
