"""A live card's refresh of a long nvidia-smi log, against its first load."""

import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from csv_log import GPUS, write_log
from timing import show

from utilcard_widget import analyze
from utilcard_widget.live.alerts import StallTracker
from utilcard_widget.live.refresher import as_source
from utilcard_widget.view.scene import Scene

DAY = 86_400
LINE_BYTES = 80


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def held_back(path, polls):
    """Cut the last polls off the log, and return them."""
    with path.open("r+b") as file:
        file.seek(-LINE_BYTES * GPUS * polls, 2)
        lines = file.readlines()[-GPUS * polls :]
        file.truncate(file.tell() - sum(map(len, lines)))
    return [b"".join(lines[at : at + GPUS]) for at in range(0, len(lines), GPUS)]


def followed(folder, refreshes):
    """The seconds of the first load and of a usual refresh, and the peak memory."""
    polls = {path: [b"", *held_back(path, refreshes)] for path in folder.iterdir()}
    source, tracker, seconds = as_source(folder, 1), StallTracker(), []
    for turn in range(refreshes + 1):
        for path, own in polls.items():
            with path.open("ab") as file:
                file.write(own[turn])
        start = time.perf_counter()
        scene = Scene.read(source(), None)  # A card holds the last one meanwhile.
        tracker.new_stalls(scene.report)
        seconds.append(time.perf_counter() - start)
    return seconds[0], statistics.median(seconds[1:]), peak_mb()


def write_logs(folder, polls, nodes=1, torn=False):
    for node in range(nodes):
        write_log(path := folder / f"node{node}.csv", polls * GPUS, node)
    if torn:
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(lines[:999] + lines[1000:]))


def analysed(path):
    analyze(path).to_dict()
    return peak_mb()


def apart(work, *arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def compare(work, logs, refreshes=20, target=None):
    with tempfile.TemporaryDirectory() as name:
        apart(write_logs, Path(name), *logs)
        first_s, refresh_s, live_mb = apart(followed, Path(name), refreshes)
        show(f"{work}: a refresh, against the first load", refresh_s, first_s, target)
        peak = f"Peak over {refreshes:,} refreshes, against one analyze"
        show(peak, live_mb, apart(analysed, name), 1 / 1.5, "MB")


if __name__ == "__main__":
    compare("A week at 1 s", [7 * DAY], 1000, target=10)
    compare("Two days at 1 s", [2 * DAY], 1000)
    compare("A week that lost a row", [7 * DAY, 1, True], target=10)
    compare("As many rows in four files", [7 * DAY // 4, 4], target=10)
