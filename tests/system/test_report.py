"""The report in headless Chromium, mostly with 150 classes whose names are markup."""

import re

import numpy as np
import pyarrow as pa
import pytest

import sslspark

from messages import MARKUP, TRUTHS, expect, session_on
from support import table

pytestmark = pytest.mark.system
NAMES = np.array([f"{MARKUP}<b>{number}</b>" for number in range(150)])
TEXT = "</script><script>document.title=42</script> &amp; <a href='x'>" + " and so on" * 40


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Ten of the clusters have no label."""
    rng, truth = np.random.default_rng(0), np.arange(3200) % 160
    X = rng.standard_normal((3200, 20)) + 2 * rng.standard_normal((160, 20))[truth]
    known, texts = (np.arange(3200) < 800) & (truth < 150), [f"n{i}. {TEXT}" for i in range(3200)]
    result = sslspark.run(table(X, NAMES[truth % 150], known, text=texts))
    path = tmp_path_factory.mktemp("page") / "page.html"
    sslspark.report(result, path, truth=pa.table({"id": range(3200), "truth": NAMES[truth % 150]}))
    return path.as_uri()


@pytest.fixture
def page(visit, address):
    return visit(address)


def test_the_least_sure_rows_come_first_and_open_to_their_whole_text(page):
    expect(page.locator(".figure").first).to_contain_text("on 2,450 true labels")
    expect(page.locator("figcaption")).to_contain_text("A sample of 2,500 of 3,200 rows")
    expect(sure := page.locator(".results .verdict small")).to_have_count(50)
    shares = [float(re.search(r"[\d.]+", text)[0]) for text in sure.all_inner_texts()]
    assert shares == sorted(shares)
    expect(page.locator(".results .brief").first).to_contain_text("…")
    page.locator(".results .open").first.click()
    expect(page.locator("dialog .text")).to_contain_text(TEXT)
    assert (page.locator("img, a").count(), page.title().endswith("sslspark")) == (0, True)


def test_a_row_is_found_by_its_words_and_the_unreached_by_their_figure(page):
    id = page.locator(".results li").nth(3).get_attribute("data-id")
    page.get_by_role("searchbox").fill(f"N{id}. so")
    expect(page.locator(".results li")).to_have_count(1)
    page.locator(".figure", has_text="Reached by no label").get_by_text("See some").click()
    expect(page.locator(".results .verdict", has_text="no prediction")).to_have_count(50)


def test_the_map_follows_the_class_and_works_by_keyboard(page):
    page.get_by_label("Any class").select_option(NAMES[7])
    expect(page.locator(".results .verdict").first).to_contain_text(NAMES[7])
    for _ in range(12):
        page.locator("canvas").press("+")
    page.get_by_label("Any class").select_option(NAMES[8])
    expect(page.locator(".results .verdict").first).to_contain_text(NAMES[8])
    page.locator("canvas").press("ArrowRight")
    expect(page.locator(".reading")).to_contain_text(NAMES[8])
    page.keyboard.press("Enter")
    expect(page.locator("dialog .verdict")).to_contain_text(NAMES[8])


def test_pairs_and_classes_open_to_their_rows_and_fit_a_narrow_window(page):
    page.set_viewport_size({"width": 360, "height": 800})
    expect(page.locator(".table details")).to_have_count(150)
    page.locator(".table summary").first.click()
    expect(page.locator(".table .rows li")).to_have_count(6)
    page.locator("summary").first.click()
    expect(page.locator("details").first.locator("li").first).to_contain_text("<script>")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("task", "measure"), [("tags", "F1"), ("values", "R²")])
def test_tags_and_values_have_their_own_figures(visit, tmp_path, task, measure):
    with session_on(tmp_path / "out", task, labels=45) as session:
        truth = pa.table({"id": range(150), "truth": TRUTHS[task]})
        sslspark.report(session.save(), tmp_path / "page.html", truth=truth)
    page = visit((tmp_path / "page.html").as_uri())
    expect(page.locator(".figure", has_text=measure)).to_contain_text("on 105 true labels")
    expect(page.locator(".results .verdict.predicted")).to_have_count(50)
    expect(page.locator(".table details")).to_have_count(2 if task == "tags" else 0)
