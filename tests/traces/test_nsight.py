"""Nsight Systems' SQLite export."""

import gzip
import pickle
import sqlite3
from contextlib import closing

import pytest
from traces.made import ALL_REDUCE, seconds

from utilcard_widget import TelemetryError, UtilCard, analyze

SECRET = "hf_s3cr3t"
TABLES = """
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
    (start, end, deviceId, streamId, correlationId, globalPid, demangledName);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
CREATE TABLE NVTX_EVENTS (start, end, text, textId, globalTid);
CREATE TABLE TARGET_INFO_GPU (id, name, totalMemory);
CREATE TABLE META_DATA_CAPTURE (name, value);
"""


def export(path, ranks):
    """Rank 1 spends 4 ms of each step in the range `augment`."""
    strings = ["gemm", ALL_REDUCE, "cudaLaunchKernel_v7000", f"TOKEN={SECRET}"]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)

        def add(table, *row):
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

        for row in enumerate(strings):
            add("StringIds", *row)
        add("META_DATA_CAPTURE", "ENVIRONMENT", SECRET)
        for rank in ranks:
            process, ms = (100 + rank) << 24, 10**6
            add("TARGET_INFO_GPU", rank, "NVIDIA H200", 141 << 30)
            add("NVTX_EVENTS", 0, None, "a mark", None, process + 1)
            for step in range(5):
                began, late = 10 * ms * step, 4 * ms * (rank == 1)
                add("NVTX_EVENTS", began + ms, began + ms + late, "augment", None, process + 1)
                kernels = [(0, ms, 0), (ms + late, 5 * ms + late, 0), (5 * ms + late, 10 * ms, 1)]
                for at, (start, end, name) in enumerate(kernels):
                    start, end, link = began + start, began + end, 3 * step + at
                    add("CUPTI_ACTIVITY_KIND_KERNEL", start, end, rank, 7, link, process, name)
                    add("CUPTI_ACTIVITY_KIND_RUNTIME", start, start, process + 1, link, 2)
    return path


def test_a_real_export_meets_its_exact_figures(shared):
    report = analyze(shared / "joblogs" / "nsight-h100x2.sqlite.gz")
    assert report.devices["device"].tolist() == ["gpu 0", "gpu 1"]
    assert report.devices["compute_s"].tolist() == pytest.approx([0.022385163, 0.022444359])
    assert seconds(report)["Host-to-device copy"] == pytest.approx(0.921, abs=1e-3)
    assert not report.select(report.longest_stall.name).events["name"].str.contains("op_id").any()


@pytest.mark.parametrize("files", [1, 3])
def test_ranges_name_stalls_and_processes_pair_up(tmp_path, files):
    if files == 1:
        export(tmp_path / "job.sqlite", range(3))
    for rank in range(3 * (files > 1)):
        export(tmp_path / f"job_rank{rank}.sqlite", [rank])
    report = analyze(tmp_path)
    slow = "gpu 1" if files == 1 else "rank 1"
    assert f"{slow} is slow: it spent 20 ms longer in “augment”" in report.summary
    assert report.run.gpu == "NVIDIA H200"


def test_a_version_is_cut_from_a_runtime_call_but_not_from_a_label(tmp_path):
    with closing(sqlite3.connect(export(tmp_path / "job.sqlite", [1]))) as database, database:
        database.execute("UPDATE NVTX_EVENTS SET text = 'crop_v2'")
    report = analyze(tmp_path)
    assert "crop_v2" in seconds(report)
    assert "cudaLaunchKernel" in report.run.trace.ranks[0].names


def test_the_environment_goes_no_further_than_the_file(tmp_path):
    card = UtilCard(export(tmp_path / "job.sqlite", range(2)))
    assert SECRET.encode() not in pickle.dumps(card.report.run)
    assert SECRET not in card.to_html()
    assert [path.name for path in tmp_path.iterdir()] == ["job.sqlite"]


def test_a_report_gets_the_line_that_exports_it(tmp_path):
    (path := tmp_path / "my job.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report\0\1")
    with pytest.raises(TelemetryError, match=r"nsys export --type sqlite '.*my job\.nsys-rep'"):
        analyze(path)
    export(tmp_path / "my job.sqlite", [0])
    assert not any("nsys" in note for note in analyze(tmp_path).notes)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_export_is_refused(tmp_path, pack):
    whole = pack(export(tmp_path / "job.sqlite", range(2)).read_bytes())
    (tmp_path / "job.sqlite").write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(TelemetryError, match=r"job\.sqlite.*(damaged|cut off)"):
        analyze(tmp_path / "job.sqlite")
