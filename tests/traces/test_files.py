import gzip
import json
import pickle

import pytest
from traces.made import (
    ALL_REDUCE,
    ORIGIN,
    event,
    kernel,
    label,
    lockstep,
    noted,
    seconds,
    text,
    write,
)

from utilcard_widget import TelemetryError, UtilCard, analyze
from utilcard_widget.sources.traces.kineto import decode as document

EVENTS = [
    *kernel(0, 1000),
    *event("python_function", "FRAME", 0, 10),
    *event("cpu_op", "aten::add", 0, 10, args={"Call stack": "STACK"}),
    *label("prepare", 1000, 4000),
    *kernel(5000, 1000, ALL_REDUCE, args={"Process Group Description": "VALUE"}),
]
BUDGET = {
    "Compute": 1e-3,
    "prepare": 3.996e-3,
    "All-reduce wait": 1e-3,
    "Kernel-launch overhead": 4e-6,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (b"FRAME", rb"C:\Users\me\train.py(3): main"),
        (b"FRAME", b"C:\\folder\\"),
        (b"FRAME", b'<string>(1): say "a", "b"'),
        (b"FRAME", b"two\nlines\x01"),
        (b"FRAME", b"\xff\xfe not UTF-8"),
        (b"STACK", b'eval("x");C:\\users'),
        (b'"VALUE"', b""),
        (b'"VALUE"', b"N/A"),
        (b'"VALUE"', b"-nan"),
        (b'{\n "schemaVersion"', b'\xef\xbb\xbf{\r\n "schemaVersion"'),
        (b"}\n ]", b"},\n ]"),
    ],
)
def test_known_faults_change_nothing(path, good, bad):
    assert good in text(EVENTS)
    path.write_bytes(text(EVENTS).replace(good, bad))
    assert seconds(analyze(path)) == pytest.approx(BUDGET)


@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_file_of_many_blocks_reads_as_one(path, monkeypatch, sort_keys):
    monkeypatch.setattr(document, "BLOCK_BYTES", 4096)
    tricky = label('},{"ph": "X"}', 0, 1)
    events = [each for at in range(300) for each in kernel(30 * at, 10) + tricky]
    after = {"distributedInfo": {"rank": 3}, "deviceProperties": [{"id": 0, "name": "H100"}] * 300}
    path.write_text(json.dumps({"traceEvents": events, **after}, sort_keys=sort_keys))
    report = analyze(path)
    assert (report.devices["device"][0], report.run.gpu) == ("rank 3", "H100")
    assert report.devices["compute_s"][0] == pytest.approx(3e-3)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kept", [0.5, 0.8, 0.97])
def test_a_cut_off_rank_is_refused_by_name(tmp_path, pack, kept):
    write(tmp_path / "0.json", EVENTS, 0, 2)
    whole = pack(text(EVENTS, 1, 2))
    (tmp_path / "1.json").write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(TelemetryError, match=r"1\.json.*(cut off|ended|ends)"):
        analyze(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(EVENTS).encode(), "legacy"),
        (text(EVENTS)[:-4], "cut off"),
        (text(EVENTS).replace(b'"dur": 10,', b'"dur": [],'), "damaged.*dur"),
        (text(EVENTS).replace(b'"STACK"', b"[" * 100_000 + b"]" * 100_000), "nested too deeply"),
    ],
    ids=["list", "unclosed", "mistyped", "deep"],
)
def test_what_cannot_be_read_says_why(path, content, message):
    path.write_bytes(content)
    with pytest.raises(TelemetryError, match=message):
        analyze(path)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_PIECE_BYTES"])
def test_a_file_past_a_limit_is_refused(path, monkeypatch, limit):
    monkeypatch.setattr(document, limit, 1 << 20)
    path.write_bytes(gzip.compress(b'{"traceEvents": [' + b" " * (2 << 20) + b"]}"))
    with pytest.raises(TelemetryError, match="limit"):
        analyze(path)


def test_a_trace_with_no_events_is_empty(path):
    assert analyze(write(path, [])).empty


def test_a_kernel_with_a_lost_timestamp_does_not_stretch_the_window(path):
    report = analyze(write(path, EVENTS + kernel(-ORIGIN, 0)[:1]))
    assert report.duration_s == pytest.approx(6e-3)
    assert noted(report, "artefact")


def test_metadata_and_call_stacks_go_no_further_than_the_file(path):
    secret = "hf_s3cr3t"
    frames = event("python_function", f"/home/{secret}/torch/serialization.py(9): save", 1000, 4000)
    frames += event("python_function", f"/home/{secret}/train.py(1): main", 0, 6000)
    frames += event("cpu_op", "aten::to", 2000, 100, args={"Call stack": secret})
    dump = {"env": {f"TOKEN_{n}": secret for n in range(5000)}}
    path.write_text(
        json.dumps({"metadata": dump, "traceName": secret, "traceEvents": EVENTS + frames})
    )
    card = UtilCard(path)
    assert card.report.longest_stall["cause"] == "Checkpoint write"
    assert secret.encode() not in pickle.dumps(card.report.run)
    assert secret not in card.to_html()


def test_worker_processes_read_large_sets_alike_and_pass_on_an_error(tmp_path, monkeypatch):
    for rank in range(3):
        write(tmp_path / f"{rank}.json", lockstep(rank, 1), rank, 3)
    alone = analyze(tmp_path).to_dict()
    monkeypatch.setattr("utilcard_widget.sources.traces.files.WORKER_BYTES", 1)
    assert analyze(tmp_path).to_dict() == alone
    (tmp_path / "2.json").write_bytes((tmp_path / "2.json").read_bytes()[:-99])
    with pytest.raises(TelemetryError, match=r"2\.json is cut off"):
        analyze(tmp_path)
