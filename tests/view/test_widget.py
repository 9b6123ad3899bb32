import gc
import queue
import threading
import time
import weakref
from types import SimpleNamespace

import pytest
from traitlets import TraitError
from view.cards import busy, eventually, frame, reference, sent, sweep

from utilcard_widget import TelemetryError, UtilCard


def run(polls, *stalls):
    occupancy = busy(polls, 4)
    for first, last in stalls:
        occupancy[first:last] = 0
    return frame(occupancy)


def test_each_kind_of_data_gives_its_state():
    assert UtilCard().state == "loading"
    assert UtilCard(run(9).iloc[:0]).state == "empty"
    assert UtilCard(run(9)).state == "ready"
    with pytest.raises(TelemetryError):
        UtilCard(run(9).drop(columns="gpu_util"))


def test_the_selection_follows_selected_and_calls_back():
    card, heard = reference(), []
    card.on_select(heard.append)
    card.selected = card.report.stalls.index[0]
    assert len(card.selection.samples) == 32
    card.selected = None
    assert card.selection is None
    assert [each and each.stall["cause"] for each in heard] == ["All-reduce wait", None]


@pytest.mark.parametrize(
    "name, value",
    [
        ("selected", "no such stall"),
        ("signal", "power_w"),
        ("theme", "sepia"),
        ("viewport", {"start_s": 400, "end_s": 500}),
        ("viewport", {"start": 3}),
        ("viewport", {"start_s": float("nan")}),
    ],
)
def test_a_view_that_cannot_be_shown_is_refused(name, value):
    with pytest.raises(TraitError):
        setattr(reference(), name, value)


def test_a_click_on_a_stall_that_has_gone_changes_nothing():
    card = reference()
    card.selected = kept = card.report.stalls.index[1]
    card.set_state({"selected": "gone"})
    assert card.selected == kept


def test_the_browser_can_clear_the_selection_and_the_zoom():
    card = reference()
    card.set_state({"selected": card.report.stalls.index[1], "viewport": {"start_s": 60}})
    card.set_state({"selected": None, "viewport": None})
    assert (card.selected, card.viewport) == (None, None)


def test_a_viewport_is_completed_and_cut_to_the_run():
    card = reference()
    card.viewport = {"start_s": 60, "last_row": 99}
    assert card.viewport == {"start_s": 60, "end_s": 300, "first_row": 0, "last_row": 7}


def test_update_keeps_the_view_and_bad_data_keeps_the_card():
    card = UtilCard(run(60, (20, 25)))
    card.selected = selected = card.report.stalls.index[0]
    card.viewport = {"start_s": 100, "end_s": 300}
    card.update(run(90, (20, 25), (70, 75)))
    with pytest.raises(TelemetryError):
        card.update(run(9).drop(columns="gpu_util"))
    assert len(card.report.stalls) == 2
    assert (card.selected, card.viewport["end_s"]) == (selected, 300)
    assert card.selection.stall.equals(card.report.select(card.selected).stall)


def test_a_zoom_stays_on_the_same_moments_as_a_window_rolls():
    samples = run(90)
    card = UtilCard(samples.query("time < 600"))
    card.viewport = {"start_s": 300, "end_s": 400}
    card.update(samples.query("time >= 250"))
    assert (card.viewport["start_s"], card.viewport["end_s"]) == (50, 150)
    card.update(samples.query("time >= 500"))
    assert card.viewport is None


def test_a_selection_follows_a_stall_whose_start_moves_and_clears_when_it_goes():
    card = UtilCard(run(60, (20, 25)))
    card.selected = card.report.stalls.index[0]
    card.update(run(60, (18, 25)))
    assert card.selection.stall["start_s"] == 180
    card.update(run(60))
    assert card.selected is None


def test_a_source_runs_off_the_main_thread_while_the_card_shows_loading():
    release = threading.Event()
    card = UtilCard(lambda: release.wait() and run(9))
    assert (card.state, card.report) == ("loading", None)
    release.set()
    eventually(lambda: card.state == "ready")
    assert card.signal == "cause"


def test_a_failed_refresh_keeps_the_last_view_and_recovers():
    data = {"now": run(9)}
    card = UtilCard(lambda: data["now"], refresh_s=0.01)
    eventually(lambda: card.state == "ready")
    del data["now"]
    eventually(lambda: sent(card)["stale"])
    assert (card.state, card.report.duration_s) == ("ready", 90)
    data["now"] = run(12)
    eventually(lambda: not sent(card)["stale"])
    assert card.report.duration_s == 120
    card.close()


def test_on_stall_fires_once_for_a_new_stall_despite_a_failing_callback():
    card, heard = UtilCard(run(60, (20, 25))), []
    card.on_stall(lambda stall: 1 / 0)
    card.on_stall(heard.append)
    card.update(run(75, (20, 25), (70, 75)))
    card.update(run(90, (20, 25), (70, 80)))
    assert [stall["start_s"] for stall in heard] == [700]


def test_closing_stops_the_thread_and_frees_the_card():
    before = set(threading.enumerate())
    card = UtilCard(lambda: run(9), refresh_s=0.01)
    alive = weakref.ref(card)
    eventually(lambda: alive().state == "ready")
    card.close()
    del card
    eventually(lambda: set(threading.enumerate()) <= before)
    gc.collect()
    assert alive() is None


def test_a_zoom_keeps_its_gpus_by_name_when_a_node_joins():
    samples = frame(busy(30, 24))
    card = UtilCard(samples.query("group == 'node-1'"))
    card.viewport = {"first_row": 2, "last_row": 3}
    card.update(samples)
    assert (card.viewport["first_row"], card.viewport["last_row"]) == (10, 11)


def test_a_zoom_in_time_alone_takes_in_a_node_that_joins():
    samples = frame(busy(30, 16))
    card = UtilCard(samples.query("group == 'node-0'"))
    card.viewport = {"start_s": 100}
    card.update(samples)
    assert (card.viewport["start_s"], card.viewport["last_row"]) == (100, 15)


def test_the_open_job_outlasts_an_update_until_it_is_gone():
    card = UtilCard(sweep(3), job="run-2")
    card.update(sweep(4))
    assert (card.job, sent(card)["job"], len(card.report.jobs)) == ("run-2", "run-2", 4)
    card.update(sweep(2))
    assert (card.job, sent(card)["job"]) == (None, None)
    with pytest.raises(TraitError):
        card.job = "run-2"
    with pytest.raises(TraitError):
        UtilCard(sweep(2), job="run-2")


def test_data_that_arrives_while_the_card_is_being_shown_reaches_its_saved_copy(monkeypatch):
    showing, copies = threading.Event(), queue.Queue()
    card = UtilCard(lambda: showing.wait() and run(100))
    ready = threading.Event()
    card.observe(lambda _: ready.set(), "state")

    def display(bundle, **options):
        showing.set()
        assert ready.wait(60)
        time.sleep(0.2)  # The feed is then past its own update of the copies, unless it waits.
        return SimpleNamespace(update=lambda copy, raw: copies.put(copy["text/plain"]))

    monkeypatch.setattr("utilcard_widget.view.hosted.display", display)
    card._ipython_display_()
    assert card.report.verdict in copies.get(timeout=60)
    card.close()
