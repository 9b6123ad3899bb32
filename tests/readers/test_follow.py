"""Logs that grow."""

import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from utilcard_widget import TelemetryError, analyze, read
from utilcard_widget.sources.files import log_file
from utilcard_widget.sources.files.follow import follow
from utilcard_widget.sources.formats import parser


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    "name",
    [
        *("nvidia-smi-units.csv", "nvidia-smi-date-lines.log", "nvidia-smi-dmon.txt"),
        *("wandb-events.jsonl", "long-table.csv"),
    ],
)
def test_a_log_that_arrives_in_torn_pieces_ends_as_if_read_at_once(name, dialects, tmp_path):
    data, path = (dialects / name).read_bytes(), tmp_path / name
    source = follow(path)
    assert source().samples.empty
    step = len(data) // 9 + 1
    for start, end in zip(
        [0, 30, *range(step, len(data), step)],
        [30, *range(step, len(data), step), None],
        strict=True,
    ):
        append(path, data[start:end])
        run = source()
    pd.testing.assert_frame_equal(
        run.samples, read(path).samples, check_categorical=False, check_like=True
    )
    assert run.notes == read(path).notes


def test_a_half_written_line_waits_for_its_end(save):
    source = follow(path := save("time,gpu,gpu_util\n0,0,90\n1,0,9"))
    assert source().samples["gpu_util"].tolist() == [90]
    append(path, "5\n")
    assert source().samples["gpu_util"].tolist() == [90, 95]
    assert source() is source()


def test_what_was_read_is_not_read_again(smi, save):
    source = follow(path := save(smi))
    before = source().samples["gpu_util"].tolist()
    path.write_text(
        smi[:999] + smi[999:-999].replace("9", "1") + smi[-999:] + smi.splitlines()[-1] + "\n"
    )
    assert source().samples["gpu_util"].tolist()[:80] == before


@pytest.mark.parametrize("copy_and_truncate", [False, True])
def test_rotation_loses_no_row(copy_and_truncate, smi, save, agrees):
    header, *rows = smi.splitlines(keepends=True)
    source = follow(path := save(header + "".join(rows[:20])))
    source()
    append(path, "".join(rows[20:40]))
    if copy_and_truncate:
        save(path.read_text(), "log.csv.1")
        path.write_text("")
    else:
        path.rename(path.with_name("log.csv.1"))
    source()
    append(path, header * (not copy_and_truncate) + "".join(rows[40:]))
    agrees(source())


def test_an_overwritten_log_starts_afresh(smi, save):
    source = follow(path := save(smi))
    source()
    path.write_text(
        smi.replace(" 09:", " 11:") + smi.splitlines()[-1].replace(" 09:", " 11:") + "\n"
    )
    assert set(source().samples["time"].dt.hour) == {11}


def test_a_log_emptied_under_its_logger_goes_on(smi, save, agrees):
    lines = smi.splitlines(keepends=True)
    source = follow(path := save("".join(lines[:41])))
    source()
    path.write_text("")
    source()
    append(path, "".join(lines[41:]))
    agrees(source())


def test_a_node_that_joins_a_folder_appears(smi, save, tmp_path, agrees):
    save(smi, "a.csv")
    source = follow(tmp_path)
    agrees(source())
    save(smi, "b.csv")
    agrees(source(), devices=8, samples=160)


def test_a_file_that_is_saved_anew_replaces_the_old(smi, save, tmp_path):
    table, source = read(save(smi)).samples, follow(tmp_path / "log.parquet")
    for rows in (40, 80, 20):
        table[-rows:].to_parquet(tmp_path / "new")
        (tmp_path / "new").replace(tmp_path / "log.parquet")
        assert (len(source().samples), source().notes) == (rows, ())


def test_a_corrected_file_is_read_again(smi, save, agrees):
    source = follow(path := save(smi.replace("86 %", "860 %")))
    for _ in range(2):
        with pytest.raises(TelemetryError, match="860"):
            source()
    path.write_text(smi)
    agrees(source())


def rows(first, stop, util=86, hour=9):
    start = pd.Timestamp(2026, 3, 2, hour)
    times = (start + pd.Timedelta(n // 4 * 1003 + n % 4, "ms") for n in range(first, stop))
    return "".join(f"{at}, {n % 4}, {util}, {n}\n" for n, at in enumerate(times, first))


LONG = "timestamp, index, gpu_util, mem_used_mb\n" + rows(4, 6000, 0.5)


@pytest.mark.parametrize(
    "more",
    [rows(6000, 6010, 0.7), rows(6000, 6010, 70), rows(6000, 6010, 0.7, 8), "Lost GPU 3\n"],
    ids=["alike", "percent after all", "clock set back", "other text"],
)
def test_a_long_log_that_grows_ends_as_if_read_at_once(more, save):
    source = follow(path := save(LONG))
    for text in ("", more, rows(6010, 6020, 0.7)):
        append(path, text)
        run, whole = source(), read(path)
        pd.testing.assert_frame_equal(run.samples, whole.samples, check_categorical=False)
        assert run.notes == whole.notes


@pytest.mark.parametrize("tz", [None, "Europe/Paris"])
def test_a_log_that_grows_many_times_over_leaves_earlier_runs_as_they_were(tz, save):
    source, seen = follow(path := save(LONG), tz=tz), []
    for first in range(6000, 30_000, 1200):
        more = rows(first, first + 1200, 0.7)
        append(path, more.replace(", 3, ", ", 7, ") if first == 9600 else more)
        seen.append((source(), read(path, tz=tz)))
    for run, whole in seen:
        pd.testing.assert_frame_equal(run.samples, whole.samples, check_categorical=False)


def test_a_refresh_copies_no_earlier_sample(save):
    source = follow(path := save(LONG))
    before = source().samples["gpu_util"].to_numpy()
    append(path, rows(6000, 6004, 0.5))
    assert np.shares_memory(before, source().samples["gpu_util"].to_numpy())


def test_an_edit_to_one_run_does_not_reach_the_next(save):
    source = follow(path := save(LONG))
    edited = analyze(source).run.samples
    edited.loc[0, "gpu_util"] = 1.0
    append(path, rows(6000, 6004, 0.5))
    assert source().samples.loc[0, "gpu_util"] == 50


def test_a_refresh_normalises_only_the_end_of_the_log(save, monkeypatch):
    source = follow(path := save(LONG))
    source()
    sizes, normalise = [], parser.normalise
    monkeypatch.setattr(parser, "normalise", lambda f, o: sizes.append(len(f)) or normalise(f, o))
    append(path, rows(6000, 6004, 0.5))
    assert len(source().samples) == 6000
    assert 0 < max(sizes) < 3000


def test_a_folder_of_nodes_that_grow_ends_as_if_read_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MOST_UNPARSED_BYTES", 9000)
    nodes, source = [tmp_path / f"node{n}.csv" for n in range(12)], follow(tmp_path)
    for path in nodes:
        path.write_text(LONG.partition("\n")[0] + "\n")
    assert source().samples.empty
    for first in range(4, 300, 40):
        for n, path in enumerate(nodes):
            odd = "Lost GPU 3\n" * (n == 5 and first == 84)
            append(path, rows(first, first + 40, 50 + n) + odd)
        run, whole = source(), read(tmp_path)
        ours, theirs = (
            one.samples.astype({"group": str}).sort_values(["group", "time"], ignore_index=True)
            for one in (run, whole)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_categorical=False, check_like=True)
        assert run.notes == whole.notes


def test_a_folder_of_short_logs_is_normalised_together_and_outlives_its_files(save, monkeypatch):
    nodes = [save(LONG[: LONG.index("\n", 2000) + 1], f"node{n}.csv") for n in range(30)]
    source = follow(nodes[0].parent)
    size = len(source().samples)
    monkeypatch.setattr(parser, "normalise", lambda *_: pytest.fail("A file went alone."))
    nodes.pop().unlink()
    for path in nodes:
        append(path, rows(200, 204, 0.5))
    assert len(source().samples) == size + 4 * 29


def test_refreshes_leave_nothing_behind(save):
    source = follow(path := save(LONG))

    def objects_after(first, stop):
        for poll in range(first, stop):
            append(path, rows(6000 + 4 * poll, 6004 + 4 * poll, 0.5))
            source()
        gc.collect()
        return sum(isinstance(one, pd.DataFrame) for one in gc.get_objects()), len(
            [*Path("/dev/fd").iterdir()]
        )

    (frames, files), (later_frames, later_files) = objects_after(0, 2), objects_after(2, 30)
    assert later_frames - frames < 8
    assert later_files <= files
