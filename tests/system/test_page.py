"""Each screen of the labelling page in headless Chromium, against a real session."""

import csv
import re
import subprocess
from contextlib import ExitStack

import pytest

from sslspark.annotations import journal
from sslspark.store.local import LocalLocation

from messages import KIND, MARKUP, NAMES, ROWS, TEXTS, TRUTHS, expect, served, session_on
from support import BIN, clean_environment

pytestmark = pytest.mark.system
TASKS = "classes", "tags", "values"


@pytest.fixture
def begin(visit, out):
    """Gives a session, and a tab on its page."""
    with ExitStack() as stack:

        def begin(task="classes", labels=0, screen=""):
            session = session_on(out, task, labels)
            session.address = stack.enter_context(served(session))
            return session, visit(session.address + screen)

        yield begin


def asked(page):
    """The row on screen, once a key would count."""
    return int(page.wait_for_selector(".asker[aria-busy=false]").get_attribute("data-row"))


def type_answer(page, answer):
    if isinstance(answer, list):
        ticked = page.locator(".offer[aria-selected=true] bdi").all_text_contents()
        for tag in sorted({*ticked} ^ {*answer}):
            type_answer(page, tag)
    else:
        page.keyboard.insert_text(str(answer))
    page.keyboard.press("Enter")


def answer(page, task="classes"):
    type_answer(page, TRUTHS[task][row := asked(page)])
    expect(page.locator(".asker")).not_to_have_attribute("data-row", str(row))
    return row


def given(session, rows):
    return session.rows(rows)["given"].to_pylist()


def fits_a_narrow_window(page):
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => innerWidth === 360")
    return page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("task", TASKS)
def test_labelling_from_nothing_by_keyboard(begin, task):
    session, page = begin(task)
    expect(page.locator(".progress")).to_contain_text("None yet")
    rows = [answer(page, task) for _ in range(8)]
    session.to_arrow()  # waits for a first fit, before which no row is drawn at random
    rows.append(answer(page, task))
    assert given(session, rows) == [TRUTHS[task][row] for row in rows]
    expect(page.locator(".progress")).to_contain_text("The last step changed")

    drawn = asked(page)
    expect(page.locator(".heading")).to_contain_text("at random")
    expect(page.locator(".offer.active, .offer[aria-selected=true]")).to_have_count(0)
    expect(page.locator(".control")).not_to_contain_text("estimate")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".last")).to_contain_text("Skipped")
    assert asked(page) != drawn
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".card .text")).to_have_text(TEXTS[drawn])
    answer(page, task)
    assert session.rows([drawn])["row_role"].to_pylist() == ["random"]

    page.reload()
    expect(page.locator(".kept")).to_have_text("10 labels on disk")
    asked(page)
    assert ("token" in page.url, page.locator("img").count()) == (False, 0)
    assert fits_a_narrow_window(page)


def test_one_key_answers_and_a_slip_is_questioned(begin):
    session, page = begin(labels=6)
    first = asked(page)
    own = page.locator(".offer", has_text=NAMES[KIND[first]])  # so that every later row is plain
    page.keyboard.press(own.locator("kbd").first.inner_text())
    second = asked(page)
    page.keyboard.press("Enter")
    third = asked(page)
    page.get_by_text("Why this suggestion?").click()
    expect(page.locator("dialog .verdict.given").first).to_contain_text(NAMES[KIND[third]])
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.type("Billing")
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_role("alert")).to_contain_text("'billing' and 'Billing'")
    assert (asked(page), given(session, [third])) == (third, [None])
    page.get_by_text("Use it anyway").click()
    expect(page.locator(".last")).to_contain_text("Labelled Billing")
    assert given(session, [first, second]) == [NAMES[KIND[first]], NAMES[KIND[second]]]
    assert given(session, [third]) == ["Billing"]


def test_many_classes_are_folded_away_until_they_are_asked_for(begin):
    session, page = begin()
    names = [f"{a}{b}" * 3 for a in "abcdef" for b in "vwxyz"]
    session.label(dict(enumerate(names)), new_class=names)
    page.reload()
    row = asked(page)
    expect(page.locator(".offer.minor")).to_have_count(0)
    page.locator(".unfold").click()
    expect(page.locator(".offer")).to_have_count(30)
    name = (last := page.locator(".offer").last).inner_text()
    last.click()
    expect(page.locator(".last")).to_contain_text("Labelled")
    assert given(session, [row]) == [name]


def test_a_digit_never_stands_for_a_class_that_begins_with_another(begin):
    session, page = begin()
    session.label({0: "2 stars", 1: "5 stars"})
    page.reload()
    row = asked(page)
    page.keyboard.type("2")
    page.keyboard.press("Enter")
    expect(page.locator(".last")).to_contain_text("Labelled")
    assert given(session, [row]) == ["2 stars"]


def test_no_key_counts_until_the_answer_is_on_disk_and_the_next_row_is_shown(begin):
    session, page = begin(labels=6)
    row, held = asked(page), []
    page.route("**/do/answer", lambda route: held.append(route))
    with page.expect_request("**/do/answer"):
        for key in "2", "1", "Enter", "ArrowRight", "ArrowLeft", "3":
            page.keyboard.press(key)
    expect(page.locator(".last")).to_be_empty()
    while not held:
        page.evaluate("0")  # which lets Playwright hand the request over
    held[0].continue_()
    expect(page.locator(".last")).to_contain_text("Labelled billing")
    assert [entry["id"].to_pylist() for entry in journal.entries(session.folder)] == [[row]]

    following = asked(page)
    held_down = {"key": "1", "repeat": True, "bubbles": True}
    page.get_by_role("combobox").dispatch_event("keydown", held_down)
    assert (asked(page), len(held)) == (following, 1)


def test_two_tabs_undo_none_of_each_others_answers(begin, visit):
    session, first = begin(labels=6)
    second = visit(session.address)
    assert asked(second) == asked(first)
    row = answer(first)
    type_answer(second, "other")
    expect(second.get_by_role("alert")).to_contain_text("another tab")
    later = answer(second)
    asked(first)
    first.keyboard.press("ArrowLeft")
    expect(first.get_by_role("alert")).to_contain_text("Undo again")
    assert given(session, [row, later]) == [NAMES[KIND[row]], NAMES[KIND[later]]]

    session.label({later: NAMES[KIND[later]]})  # another's step
    first.evaluate("location.hash = 'label'")
    expect(first.get_by_role("alert")).to_have_count(0)
    own = answer(first)  # whose undo must not open the way to the step before it
    for words in "Undone", "Undo again":
        asked(first)
        first.keyboard.press("ArrowLeft")
        expect(first.locator(".asker")).to_contain_text(words)
    assert given(session, [later, own]) == [NAMES[KIND[later]], None]


@pytest.mark.parametrize("task", TASKS)
def test_exploring_and_labelling_many_as_one_step(begin, task):
    session, page = begin(task, labels=30, screen="#explore")
    page.get_by_role("searchbox").fill("parcel")
    expect(page.locator(".count p")).to_have_text("50 rows")
    expect(page.locator(".results .verdict.given")).to_have_count(10)
    page.get_by_text("Select all 40 unanswered").click()
    page.get_by_text("Label 40 rows").click()
    type_answer(page, TRUTHS[task][1])
    expect(page.locator(".results .verdict.given")).to_have_count(50)
    assert given(session, range(31, ROWS, 3)) == [TRUTHS[task][1]] * 40
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Control+z")
    assert page.get_by_role("searchbox").input_value() == "parcel"
    expect(page.locator(".results .verdict.given")).to_have_count(10)

    page.locator("li[data-id='97'] .open").evaluate("row => [row.click(), row.click()]")
    page.locator("dialog input").focus()
    type_answer(page, TRUTHS[task][97])
    expect(page.get_by_text("Select all 39 unanswered")).to_be_visible()
    expect(page.locator("dialog")).to_have_count(0)

    page.locator("li[data-id='100'] .open").click()
    expect(page.locator(".reasons li", has_text="Parcel")).to_have_count(5)
    page.get_by_text("Rows like this").click()
    expect(page.locator(".results li").first).to_have_attribute("data-id", "100")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("parcel")
    assert fits_a_narrow_window(page)


def test_rows_are_chosen_by_class_and_on_the_map(begin):
    _, page = begin(labels=6, screen="#explore")
    box = page.wait_for_selector("canvas").bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 8, box["y"] + box["height"] - 8, steps=3)
    page.mouse.up()
    expect(page.locator(".chip")).to_contain_text("150 rows from the map")
    page.get_by_label("Any class").select_option(NAMES[2])
    expect(page.locator(".count p")).to_have_text("50 rows")
    page.locator("canvas").press("s")
    expect(page.locator(".chip")).to_contain_text(re.compile("^50 rows from the map"))
    page.get_by_text("Find more of it").click()
    expect(page.locator(".chip")).to_contain_text(f"likeliest to be {NAMES[2]}")
    expect(page.locator(".results .brief").first).to_contain_text(MARKUP)


@pytest.mark.parametrize("task", TASKS)
def test_mending_a_wrong_label(begin, task):
    session, page = begin(task, labels=45)
    session.label({60: TRUTHS[task][2], 61: TRUTHS[task][1]})
    session.label({63: TRUTHS[task][2]})
    page.get_by_role("link", name="Mend").click()
    expect(page.locator(".rows li").first).to_have_attribute("data-id", "63")
    page.locator(".open").first.click()
    page.locator("dialog input").fill("")
    type_answer(page, TRUTHS[task][63])
    expect(page.locator(".notice")).to_contain_text("Labelled")
    assert given(session, [63]) == [TRUTHS[task][63]]

    page.get_by_text("Look wrong").click()
    expect(page.locator(".doubt").first).to_be_visible()
    expect(page.locator(".rows li").first).to_have_attribute("data-id", "60")
    assert fits_a_narrow_window(page)
    if task != "values":
        page.get_by_text("Make it").first.click()
        expect(page.locator(".notice")).to_contain_text(
            f"Labelled {'billing' if task == 'classes' else 'r'}"
        )
        page.locator(".tabs a").last.click()
        page.get_by_text("Rename…").last.click()
        type_answer(page, "another name")
        expect(page.locator(".classes")).to_contain_text("another name")
        assert "another name" in session.classes


def test_a_confused_pair_shows_its_rows_and_its_merge_can_be_undone(begin):
    session, page = begin(labels=30)
    session.label(dict.fromkeys(range(30, 60, 3), "invoices"))
    page.get_by_role("link", name="Mend").click()
    page.get_by_text("Confused").click()
    page.locator("summary", has_text="invoices").first.click()
    expect(page.locator("details[open] .brief", has_text="invoice is")).to_have_count(8)
    page.get_by_text("They are one class").first.click()
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.get_by_text("No two classes")).to_be_visible()
    assert session.counts()["classes"] == {NAMES[2]: 10, "delivery": 10, "invoices": 20}
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(page.locator("summary", has_text="invoices").first).to_contain_text("billing")
    assert session.counts()["classes"]["billing"] == 10


@pytest.mark.parametrize("task", TASKS)
def test_finishing_with_a_test_sample_a_promise_and_the_table(begin, task):
    session, page = begin(task, labels=45, screen="#finish")
    page.get_by_text("Begin").click()
    rows = [answer(page, task) for _ in range(2)]
    assert session.rows(rows)["row_role"].to_pylist() == ["test"] * 2
    sample = session.suggest(40, random=True, seed=0).rows["id"].to_pylist()
    session.label({row: TRUTHS[task][row] for row in sample}, test=True)
    page.get_by_text("Back to Finish").click()
    expect(page.locator(".figure").first).to_contain_text("42 random rows")
    if task != "values":
        for share, words in ("99.9", "cannot be promised"), ("70", "At least 70% of"):
            page.get_by_role("spinbutton").fill(share)
            page.keyboard.press("Enter")
            expect(page.locator(".promise")).to_contain_text(words)

    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    assert (len(lines), lines[2]["text"]) == (ROWS, f"'{TEXTS[2]}")
    said = {"classes": "billing", "tags": "red; round", "values": f"{TRUTHS[task][0]}"}
    assert lines[0]["prediction"] == said[task]
    assert fits_a_narrow_window(page)


def test_a_second_look_mends_a_slip_in_the_test_sample(begin):
    session, page = begin(labels=30)
    session.label({60: "delivery", 61: "delivery"}, test=True)
    page.evaluate("location.hash = 'look'")
    expect(page.locator(".progress")).to_contain_text("0 of 2")
    assert {answer(page), answer(page)} == {60, 61}
    expect(page.locator(".card")).to_contain_text("No test row needs")
    mended = session.rows([60]).select(["given", "row_role"]).to_pylist()
    assert mended == [{"given": "billing", "row_role": "test"}]


def test_the_demo_shows_pictures_and_says_when_its_server_is_gone(visit, out):
    command = [BIN / "sslspark", "demo", out, "--label", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=clean_environment()
    ) as server:
        try:
            page = visit(server.stdout.readline().strip())
            asked(page)
            assert page.locator(".card img").evaluate("image => image.naturalWidth") == 8
            page.keyboard.press("7")
            expect(page.locator(".last")).to_contain_text("Labelled 7")
        finally:
            server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
    page.get_by_role("link", name="Explore").click()
    expect(page.locator("input")).to_have_count(0)
    assert [entry["label"].to_pylist() for entry in journal.entries(LocalLocation(out))] == [["7"]]
