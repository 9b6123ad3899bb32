"""An export replaces only an HTML page, and never leaves half of one."""

import shutil
from pathlib import Path

import pytest

from utilcard_widget import TelemetryError, UtilCard, analyze, compare, demo
from utilcard_widget.cli.main import main

LOG = Path(__file__).parents[1] / "data/dialects/nvidia-smi-units.csv"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    return [Path(shutil.copy(LOG, f"logs/{name}.csv")) for name in "ab"]


@pytest.mark.parametrize(
    "command",
    [
        "report --html logs/a.csv logs/b.csv",
        "report logs --html logs/a.csv",
        "compare logs/a.csv logs/b.csv --html logs/b.csv",
    ],
)
def test_the_command_leaves_a_log_as_it_is(command, logs, capsys):
    assert main(command.split()) == 2
    assert "not an HTML page" in capsys.readouterr().err
    assert [log.read_bytes() for log in logs] == [LOG.read_bytes()] * 2


def test_python_leaves_a_log_as_it_is_whatever_it_is_called(logs):
    Path("link.html").symlink_to(logs[0])
    shutil.copy(LOG, "log.html")
    Path("unflushed.csv").touch()
    report = analyze(demo())
    for exporter in UtilCard(demo()), compare(report, report):
        for name in (logs[0], "link.html", "log.html", "unflushed.csv"):
            before = Path(name).read_bytes()
            with pytest.raises(TelemetryError, match="not an HTML page"):
                exporter.to_html(name)
            assert Path(name).read_bytes() == before


def test_a_page_is_replaced_whole_and_keeps_its_permissions(tmp_path):
    page = tmp_path / "card.html"
    UtilCard(demo(), title="first").to_html(page)
    page.chmod(0o600)
    with page.open(encoding="utf-8") as reader:
        UtilCard(demo(), title="second").to_html(page)
        assert "<title>first" in reader.read()
    assert "<title>second" in page.read_text(encoding="utf-8")
    assert page.stat().st_mode & 0o777 == 0o600
    assert [*tmp_path.iterdir()] == [page]


@pytest.mark.parametrize("name", ["loop.html", "loop.html/card.html", "x" * 300, "logs/a.csv/x"])
def test_a_path_that_cannot_be_written_is_refused_by_name(name, logs, capsys):
    Path("loop.html").symlink_to("loop.html")
    with pytest.raises(TelemetryError, match=f"{name} cannot be written"):
        UtilCard(demo()).to_html(name)
    assert main(["report", "logs/a.csv", "--html", name]) == 2
    assert "cannot be written" in capsys.readouterr().err
    assert Path("loop.html").is_symlink()
