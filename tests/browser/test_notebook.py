"""The widget in JupyterLab."""

from playwright.sync_api import expect
from view.cards import DATA

REFERENCE = f"UtilCard('{DATA}/reference-samples.csv', '{DATA}/reference-stalls.csv', hbm_gb=180)"


def selected(card):
    return card.get_by_role("option", selected=True)


def drag(card, left, top, right, bottom):
    """Across the strip, between fractions of its size."""
    canvas, mouse = card.locator("canvas"), card.page.mouse
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    mouse.move(box["x"] + left * box["width"], box["y"] + top * box["height"])
    mouse.down()
    mouse.move(box["x"] + right * box["width"], box["y"] + bottom * box["height"], steps=3)
    mouse.up()


def test_a_real_log_goes_from_a_click_to_python_to_an_offline_file(
    notebook, offline, shared, tmp_path
):
    log = shared / "logs/real/h100x8-training.csv"
    card = notebook.card(f"card = UtilCard(pd.read_csv('{log}')); card")
    card.get_by_role("option").first.click()
    notebook.page.keyboard.press("ArrowRight")
    expect(selected(card)).to_have_attribute("aria-posinset", "2")
    assert notebook.value("card.selected == card.report.stalls.index[1]")
    assert notebook.value("len(card.selection.samples)") > 0
    with notebook.page.expect_download() as download:
        card.get_by_role("button", name="Export HTML").click()
    download.value.save_as(tmp_path / "sent.html")
    copy = offline(tmp_path / "sent.html")
    expect(selected(copy)).to_have_accessible_name(selected(card).get_attribute("aria-label"))


def test_the_keys_stay_with_the_card_and_python_can_move_it(notebook):
    card = notebook.card(f"card = {REFERENCE}; heard = []; card.on_select(heard.append); card")
    lane = card.get_by_role("listbox")
    for key, place in [("End", "3"), ("ArrowLeft", "2"), ("Home", "1")]:
        lane.press(key)
        expect(selected(card)).to_have_attribute("aria-posinset", place)
    lane.press("Escape")
    expect(selected(card)).to_have_count(0)
    expect(lane).to_be_focused()
    assert notebook.value("heard[-1]") is None
    notebook.run("card.selected = card.report.stalls.index[2]")
    expect(card.locator(".uc-inspector")).to_contain_text("Checkpoint write")
    card.get_by_role("button", name="Previous stall").press("Enter")
    expect(selected(card)).to_have_attribute("aria-posinset", "2")


def test_the_inspector_and_the_export_work_while_the_kernel_is_busy(notebook, offline, tmp_path):
    card = notebook.card(f"card = {REFERENCE}; card")
    release = tmp_path / "release"
    # A kernel may answer widgets on another thread, so make that one wait too.
    notebook.run(
        f"import os, time\ndef block(*_):\n    while not os.path.exists('{release}'):\n"
        "        time.sleep(0.05)\ncard.on_select(block)"
    )
    try:
        card.get_by_role("option").first.click()
        card.get_by_role("option").nth(1).click()
        expect(card.locator(".uc-inspector")).to_contain_text("loader workers")
        with notebook.page.expect_download() as download:
            card.get_by_role("button", name="Export HTML").click()
    finally:
        release.touch()
    download.value.save_as(tmp_path / "sent.html")
    expect(selected(offline(tmp_path / "sent.html"))).to_have_attribute("aria-posinset", "2")


def test_two_views_agree_and_two_cards_do_not(notebook):
    first = notebook.card(f"card = {REFERENCE}; card")
    again, other = notebook.card("card"), notebook.card(REFERENCE)
    first.get_by_role("option").nth(1).click()
    expect(selected(again)).to_have_attribute("aria-posinset", "2")
    expect(selected(other)).to_have_count(0)


def test_a_failed_source_shows_its_cause_and_retries(notebook):
    card = notebook.card(
        "answers = [demo()]\nask = iter([{}.popitem, answers.pop])\nUtilCard(lambda: next(ask)())"
    )
    expect(card.get_by_role("alert")).to_contain_text("dictionary is empty")
    card.get_by_role("button", name="Retry").click()
    expect(card).to_have_attribute("data-state", "ready")


def test_a_large_card_fetches_what_a_zoom_a_signal_a_stall_and_the_tables_need(notebook):
    card = notebook.card("card = UtilCard(demo(devices=512)); card")
    expect(card).to_contain_text("Each cell is the mean of 8 GPUs")
    drag(card, 0.25, 0.5, 0.5, 0.55)
    expect(card).not_to_contain_text("Each cell is the mean")
    viewport = notebook.value("card.viewport")
    assert abs(viewport["start_s"] - 450) < 5 and abs(viewport["end_s"] - 900) < 5
    assert 240 <= viewport["first_row"] < viewport["last_row"] <= 296
    card.get_by_role("button", name="Power").click()
    expect(card.locator("canvas")).to_have_attribute("data-signal", "power_w")
    card.get_by_role("option").first.click()
    expect(card.locator(".uc-devices tbody tr")).to_have_count(5)
    card.get_by_text("Tables").click()
    expect(card.get_by_role("table", name="Devices")).to_be_visible()
    card.locator("canvas").dblclick()
    assert notebook.value("card.viewport, card.signal") == (None, "power_w")


def test_a_late_reply_never_replaces_a_newer_view(notebook):
    card = notebook.card(
        "card = UtilCard(demo(devices=512)); held = []; send = card.send\n"
        "card.send = lambda *reply: held.append(reply)\ncard"
    )
    notebook.run("card.viewport = {'first_row': 0, 'last_row': 255}")
    notebook.run("card.viewport = {'first_row': 8, 'last_row': 15}")
    expect(card.locator(".uc-timeline")).to_have_attribute("aria-busy", "true")
    notebook.run(
        "from time import sleep\nwhile len(held) < 2: sleep(0.01)\n"
        "for reply in reversed(held): send(*reply)"
    )
    expect(card.locator(".uc-mean").last).to_contain_text("%")
    expect(card.locator(".uc-mean")).to_have_count(8)


def test_a_refresh_keeps_the_selection_the_zoom_and_the_focus(notebook):
    card = notebook.card(
        "run = demo().samples; rows = iter(range(2_000, 10**9, 16))\n"
        "card = UtilCard(lambda: run[: next(rows)], refresh_s=0.2); card"
    )
    lane = card.get_by_role("listbox")
    lane.press("Home")
    drag(card, 0.01, 0.2, 0.6, 0.2)
    lane.focus()
    subtitle = card.locator(".uc-header p")
    expect(subtitle).not_to_have_text(subtitle.inner_text())
    expect(lane).to_be_focused()
    expect(selected(card)).to_have_attribute("aria-posinset", "1")
    expect(card.get_by_role("button", name="Reset zoom")).to_be_visible()


def test_the_card_follows_jupyterlabs_theme(notebook):
    card = notebook.card(REFERENCE)
    for theme in ("Dark", "Light"):
        notebook.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(card).to_have_attribute("data-theme", theme.lower())
        expect(notebook.page.locator("#jupyterlab-splash")).to_have_count(0)


def test_a_reopened_notebook_shows_a_saved_copy_where_the_widget_is_gone(notebook):
    card = notebook.card("card = UtilCard(demo); card")
    expect(card).to_have_attribute("data-state", "ready")
    expect(card).not_to_contain_text("Saved copy")
    notebook.run("card.close()")
    notebook.command("docmanager:save")
    notebook.page.reload()
    expect(card).to_contain_text("Saved copy")
    card.get_by_role("option").first.click()
    expect(card.locator(".uc-inspector")).to_contain_text("Start-up")
    expect(notebook.page.get_by_text("model not found")).to_be_hidden()
    notebook.wait_until_idle()


def test_the_focus_stays_in_the_card_when_the_button_that_had_it_goes(notebook):
    card = notebook.card(REFERENCE)
    drag(card, 0.3, 0.5, 0.7, 0.5)
    card.get_by_role("button", name="Reset zoom").click()
    expect(card).to_be_focused()
    notebook.page.keyboard.press("Tab")
    expect(card.get_by_role("button", name="Export HTML")).to_be_focused()
