"""Files as Windows, spreadsheets, people and killed loggers leave them."""

import contextlib
import gzip
import random
import re

import pytest

from utilcard_widget import TelemetryError, analyze, read
from utilcard_widget.sources.files import stream as contents


def continental(text):
    text = re.sub(r"(\d)\.(\d\d W)", r"\1,\2", text.replace(", ", ";"))
    return re.sub(r"(\d\d)(\d{3} MiB)", r"\1.\2", text)


SAME = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows code page": lambda text: text.replace("HBM3", "é").encode("cp1252"),
    "semicolons and decimal commas": continental,
    "sep line": lambda text: "sep=;\n" + continental(text),
    "upper case": str.upper,
    "title and empty rows": lambda text: "GPU log, March\n\n" + text + ",,,,,,,\n\n",
    "no last newline": str.rstrip,
    "nul tail": lambda text: text + "2026/03/02 09:01:40.231, 0, NV" + "\0" * 4096,
    "written twice": lambda text: text + text,
    "all quoted": lambda text: re.sub(r"[^,\n]+", lambda cell: f'"{cell[0].strip()}"', text),
    "line break in a cell": lambda text: text.replace(" NVIDIA H100 80GB HBM3", '"NVIDIA\nH100"'),
    "day first": lambda text: text.replace("2026/03/02", "02.03.2026"),
    "a row of units": lambda text: text.replace("\n", "\n,,,%,%,MiB,MiB,W\n", 1),
    "a row of totals": lambda text: text + "Total,120,,5897,3000,4929000,6524720,44322\n",
    "gzip in two members": lambda t: (
        gzip.compress(t[:999].encode()) + gzip.compress(t[999:].encode())
    ),
}


@pytest.mark.parametrize("change", SAME)
def test_an_untidy_file_gives_the_clean_result(change, smi, save, agrees):
    path = save(SAME[change](smi))
    agrees(path)
    assert read(path).samples["power_w"].max() == 683.25


@pytest.mark.parametrize("order", [1, -1])
def test_a_last_line_cut_anywhere_never_gives_a_wrong_number(order, smi, save):
    *whole, last = (", ".join(line.split(", ")[::order]) + "\n" for line in smi.splitlines())
    for end in range(1, len(last.removesuffix(".237\n").rstrip())):
        run = read(save("".join(whole) + last[:end]))
        assert len(run.samples) == 79
        assert "Skipped 1 " in run.notes[0]


@pytest.mark.parametrize(("last", "rows"), [("8", 4), ("10", 4), ("0", 5), ("86", 5), ("47", 5)])
def test_a_bare_last_number_is_dropped_if_it_is_likelier_the_start_of_another(last, rows, save):
    run = read(save(f"time,gpu,gpu_util\n1,0,86\n2,0,0\n3,0,100\n4,0,87\n5,0,{last}"))
    assert len(run.samples) == rows
    assert bool(run.notes) == (rows == 4)


@pytest.mark.parametrize(
    ("name", "cell", "column", "value", "note"),
    [
        ("mem_used", 2048, "memory_gb", 2, "says MiB"),
        ("mem_used", 2**31, "memory_gb", 2, "says bytes"),
        ("power", 310_000, "power_w", 310, "says milliwatts"),
        ("busy_mem_mb", 2048, "busy_mem_mb", 2048, "columns={'memory_gb': 'busy_mem_mb'}"),
    ],
)
def test_what_is_assumed_or_not_read_leaves_a_note(name, cell, column, value, note, save):
    run = read(save(f"time,gpu,gpu_util,{name}\n1,0,86,{cell}\n2,0,87,{cell}\n"))
    assert run.samples[column].tolist() == [value, value]
    assert note in run.notes[0]


@pytest.mark.parametrize(
    ("times", "note"),
    [
        (["59:50.2", "00:00.2", "00:10.2"], "only minutes and seconds"),
        ([46083.5 + n * 10 / 86_400 for n in range(3)], "spreadsheet's dates"),
    ],
)
def test_times_as_a_spreadsheet_saves_them_keep_their_spacing(times, note, save):
    report = analyze(save("timestamp,gpu,gpu_util\n" + "".join(f"{t},0,86\n" for t in times)))
    assert report.duration_s == pytest.approx(30)
    assert note in report.notes[0]


def test_dots_in_a_semicolon_file_group_the_thousands_of_whole_numbers(save):
    text = "time;gpu;gpu_util;memory.used [MiB]\n1;0;86;10.240\n2;0;87;20.480\n"
    assert read(save(text)).samples["memory_gb"].tolist() == [10, 20]


def test_different_readings_under_one_gpu_and_time_leave_a_note(save):
    rows = "".join(f"{n * 5},0,{box},{80 + box}\n" for n in range(3) for box in range(2))
    assert "same GPU and time" in read(save("time,gpu,box,gpu_util\n" + rows)).notes[0]


def test_spliced_rows_are_skipped_and_counted(smi, save, agrees):
    spliced = "2026/03/02 09:00:50.231, 0, NVIDIA, 6 %, 3 %, 601202026/03/02, 81559 MiB, 9 W\n"
    figures = agrees(save(smi + "2026/03/02 09:0, 1, 5 %\n" + spliced))
    assert sum(note.startswith("Skipped 1 ") for note in figures["notes"]) == 2


def test_a_logger_restarted_with_its_fields_in_another_order_is_read_by_name(smi, save, agrees):
    rows = [line.split(", ") for line in smi.splitlines()]
    swapped = [[*row[:3], row[4], row[3], *row[5:]] for row in (rows[0], *rows[41:])]
    agrees(save("".join(", ".join(row) + "\n" for row in rows[:41] + swapped)))


def test_a_poll_with_a_row_missing_is_not_given_to_the_wrong_gpus(dialects, save):
    lines = (dialects / "nvidia-smi-no-index.csv").read_text().splitlines(keepends=True)
    whole = read(dialects / "nvidia-smi-no-index.csv").samples
    samples = read(save("".join(lines[:10] + lines[11:]))).samples
    assert len(samples) == len(samples.merge(whole)) == 76


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "2026/03/02 09:00:00.231, 86 %, 60160 MiB\n" * 2,
            r"names=\['timestamp', 'utilization.gpu'",
        ),
        ("  0  43  35\n  0  43  36\n", "3 fields.*names="),
        ("index, utilization.gpu\n0, 86\n0, 87\n", r"period_s=1 \(--period-s"),
        ("epoch,gpu_util\n1,86\n2,87\n", "period_s=1"),
        ("when,who,busyness\n1,a,86\n", r"'when', 'who' and 'busyness'.*columns="),
        ("time,gpu,loss\n1,0,2.5\n", r"'time', 'gpu' and 'loss'.*columns="),
        ("Error: unable to establish a connection to the specified host\n", "unable to establish"),
        ("time,gpu_util\n1,0,86\n2,0,87\n3,0,88\n", "rows have 3 cells"),
        ("time,gpu,gpu_util\n1,0,86\n2,0,high\n", "'gpu_util'.*row 2 has 'high'"),
        ("time,gpu_util\n01/02/2026 10:00,1\n03/04/2026 10:00,2\n", "day-first or month-first"),
        ("time,gpu_util\n" + "2026-03-02 09:00:00,0,86\n" * 3, "rows have 3 cells"),
        ("2026-03-02 09:00:00 started\n" * 3, "no header"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "nested"),
        (bytes(range(256)) * 9, "not text"),
        (b"PAR1" + bytes(99), "damaged"),
        (b"SQLite format 3\0" + bytes(999), "a SQLite database"),
        (gzip.compress(b"PK\3\4" + bytes(99), mtime=0), "a zip archive"),
        ('import csv\n\nHEADER = "timestamp,index,gpu_util"\nprint(1, 2, 3)\n', "program's source"),
        ("Dear team,\nthe run is done.\nAll well.\nBye\n", "starts with 'Dear team,'"),
        (
            "| NVIDIA-SMI 570.86 |\n| GPU-Util  Compute M. |\nNo devices were found\n",
            "No line holds",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_gets_the_file_the_cause_and_the_fix(text, message, save):
    with pytest.raises(TelemetryError, match=f"^log.csv: .*{message}"):
        read(save(text))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("npu-smi.txt", "the table of npu-smi"),
        ("no-utilisation.log", "This log has no utilisation"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused_for_what_it_is(name, message, shared):
    with pytest.raises(TelemetryError, match=message):
        read(shared / "cases/inputs" / name)


def test_a_box_printed_before_the_logger_starts_does_not_hide_the_log(shared, save):
    path = shared / "cases/inputs/box-then-csv.txt"
    report = analyze(path)
    assert (len(report.devices), report.mean_occupancy_pct) == (1, 90)
    assert report.duration_s == pytest.approx(120, abs=1)
    box = read(save(path.read_text().partition("timestamp")[0])).samples
    assert box[["gpu_util", "memory_gb", "power_w"]].values.tolist() == [[0, 0, 10]]


@pytest.mark.parametrize("date_line", ["", "Mon Mar  2 09:00:0{} UTC 2026\n"])
def test_a_loop_that_asks_only_for_utilisation_tells_its_gpus_apart(date_line, save):
    polls = (date_line.format(n) + "utilization.gpu [%]\n86 %\n40 %\n" for n in range(3))
    report = analyze(read(save("".join(polls)), period_s=1))
    assert report.devices["mean_occupancy_pct"].tolist() == [86, 40]
    assert report.duration_s == 3


def test_names_and_columns_make_any_file_readable(save):
    run = read(save("1,a,86\n2,a,88\n"), names=["time", "device", "gpu_util"])
    assert run.samples["gpu_util"].tolist() == [86, 88]
    mapping = {"time": "when", "device": "who", "gpu_util": "busyness"}
    assert analyze(save("when,who,busyness\n1,a,86\n2,a,88\n"), columns=mapping).period_s == 1


@pytest.mark.parametrize("text", ["", "\n", "timestamp, index, utilization.gpu [%]\n", "[]"])
def test_a_file_with_no_rows_is_the_empty_state(text, save):
    assert analyze(save(text)).empty


def test_a_file_read_in_many_blocks_gives_the_same_result(smi, save, agrees, monkeypatch):
    monkeypatch.setattr(contents, "BLOCK_BYTES", 500)
    lines = smi.splitlines(keepends=True)
    lines[30:30] = [lines[0], "No devices were found\n"]
    lines[60] = lines[60].replace("\n", "\r\n")
    assert "Skipped 1 line" in agrees(save("".join(lines)))["notes"][0]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_wide_encoding_is_known_from_the_first_of_many_blocks(
    encoding, smi, save, agrees, monkeypatch
):
    monkeypatch.setattr(contents, "BLOCK_BYTES", 500)
    path = save(smi.encode(encoding))
    assert [*read(path).samples] == [*read(save(smi, "plain.csv")).samples]
    assert not agrees(path)["notes"]


def test_a_cut_gzip_gives_what_it_holds(smi, save):
    run = read(save(gzip.compress(smi.encode())[:-200]))
    assert 0 < len(run.samples) < 80
    assert any("cut off" in note for note in run.notes)


def test_sizes_past_the_limits_are_refused(smi, save):
    with pytest.raises(TelemetryError, match=r"Decompressed.*limit"):
        read(save(gzip.compress(b"\n" * (1 << 24)) * 64))
    with (path := save(smi)).open("ab") as file:
        file.truncate(contents.MOST_BYTES + 1)
    with pytest.raises(TelemetryError, match="4 GiB"):
        read(path)


def test_damage_gives_a_report_or_a_telemetry_error(dialects, save):
    chance = random.Random(0)
    for path in sorted(dialects.iterdir()) * 8:
        data = bytearray(path.read_bytes())
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 9, 99])] = chance.choices(
                b'09.,"\n-e{[ \xff\0', k=2
            )
        with contextlib.suppress(TelemetryError):
            samples = read(save(bytes(data)), period_s=5).samples
            assert samples["time"].notna().all()
