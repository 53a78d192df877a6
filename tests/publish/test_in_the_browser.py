"""JupyterLab, the decks and the book, in Chromium."""

import os
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

from course_lib.publish.lab import course_folder
from course_lib.publish.site import build_site
from course_lib.syllabus import LESSONS, find_lessons
from tests.browser import needs_browser, page_without_network, server
from tests.support import notebook_of

pytestmark = needs_browser
expect.set_options(timeout=120_000)
ON_SCREEN = ".jp-deck-mod-visible"
OVERFLOW = """cells => {
    const boxes = cells.map(cell => cell.getBoundingClientRect());
    const inner = cells.flatMap(cell => [...cell.querySelectorAll("mjx-math, img, table, pre")]);
    const right = Math.max(0, ...inner.map(node => node.getBoundingClientRect().left + node.scrollWidth));
    return [Math.round(boxes.at(-1).bottom - boxes[0].top - innerHeight), Math.round(right - innerWidth + 40)];
}"""


def move(slider, picture):
    """Drag the slider to its far end, and wait for the picture to change."""
    before, handle = picture.get_attribute("src"), slider.locator(".noUi-handle")
    handle.scroll_into_view_if_needed()
    track, start = slider.locator(".noUi-base").bounding_box(), handle.bounding_box()
    far_end = track["x"] + (track["width"] if start["x"] < track["x"] + track["width"] / 2 else 0)
    handle.hover()
    slider.page.mouse.down()
    slider.page.mouse.move(far_end, start["y"] + start["height"] / 2, steps=3)
    slider.page.mouse.up()
    return before


def train_and_stop(widget):
    step = widget.locator(".widget-slider", has_text="step").last.locator(".widget-readout")
    stop = widget.get_by_role("button", name="Stop")
    widget.get_by_role("button", name="Start").click()
    expect(step).not_to_have_text("0")
    stop.evaluate("button => button.click()")  # a short run may be over, and the button disabled
    expect(stop).to_be_disabled()
    stopped_at = step.inner_text()
    widget.page.wait_for_timeout(400)
    assert step.inner_text() == stopped_at
    return int(stopped_at)


def test_lab_opens_on_the_map_and_a_slider_changes_the_picture(tmp_path):
    with server(tmp_path, "lab", "mine") as (about, link), page_without_network(height=4000) as page:
        assert about["hostname"] == "127.0.0.1"
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"{about['url']}api/contents")
        page.goto(link)
        page.get_by_role("link", name="Back-propagation through time").click()
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.get_by_role("heading", name="03. Back-propagation").click()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Run Selected Cell and All Below").click()
        page.get_by_text("Python 3 (ipykernel) | Busy").wait_for()
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()

        explorer = page.locator(".widget-vbox", has_text="weight d")
        explorer.evaluate("node => node.scrollIntoView()")
        picture = explorer.locator("img")
        before = picture.screenshot()
        expect(picture).not_to_have_attribute("src", move(explorer.locator(".widget-slider").first, picture))
        expect(explorer).to_contain_text("so far: 0.000")
        assert picture.screenshot() != before

        trainer = page.locator(".widget-vbox", has_text="hidden units")
        trainer.evaluate("node => node.scrollIntoView()")
        assert 0 < train_and_stop(trainer) < 600


def decks():
    for lesson in LESSONS:
        yield pytest.param(lesson, id=lesson.name, marks=[] if lesson.number == "02" else [pytest.mark.slow])


@pytest.mark.parametrize("lesson", list(decks()))
def test_every_slide_fits_and_every_slider_is_live(lesson, tmp_path):
    course_folder(tmp_path)
    cells = notebook_of(lesson, "lesson").cells
    slides = sum(cell.metadata.get("slideshow", {}).get("slide_type") == "slide" for cell in cells)
    pictures, faults = Path(os.environ.get("SLIDE_PICTURES", tmp_path)), []
    with server(tmp_path, "slides", lesson.number) as (_, link), page_without_network() as page:
        page.goto(link)
        page.wait_for_selector("body[data-jp-deck-mode=presenting]:not(:has(#deck-notice))", state="attached")
        for number in range(1, slides + 1):
            page.wait_for_timeout(250)
            on_screen = page.locator(ON_SCREEN)
            title = on_screen.first.inner_text().strip().split("\n")[0]
            for widget in on_screen.locator(".jp-OutputArea-output > .widget-vbox").all():
                if widget.get_by_role("button", name="Start").count():
                    train_and_stop(widget)
            page.screenshot(path=pictures / f"{lesson.number}-{number:02}.png")
            if max(overflow := on_screen.evaluate_all(OVERFLOW)) > 0:
                faults.append(f"slide {number}, {title}: too tall and wide by {overflow} px")
            for widget in on_screen.locator(".jp-OutputArea-output > .widget-vbox").all():
                for slider in widget.locator(".widget-slider").all()[::-1]:
                    before = widget.inner_html()
                    move(slider, widget.locator("img"))
                    page.wait_for_function(
                        "([node, old]) => !old.includes(node.querySelector('img').src + '\"') || null",
                        arg=[widget.element_handle(), before],
                        timeout=60_000,
                    )
            broken = (
                "[data-mjx-error], mjx-merror, .jupyter-widgets-error-widget, [role=alert], .jp-mod-error"
            )
            if on_screen.locator(broken).count() or re.search(r"\$.+\$|\\frac", on_screen.first.inner_text()):
                faults.append(f"slide {number}, {title}: an error, or mathematics that is not typeset")
            page.keyboard.press("PageDown")
        page.keyboard.press("Shift+Escape")
        page.get_by_role("menuitem", name="File").wait_for()
    assert faults == []
    assert not list((tmp_path / ".jupyter-CONFIG").rglob("*.jupyterlab-*")), "the deck left settings behind"


@pytest.mark.parametrize("lessons", ["02", pytest.param("01-15", marks=pytest.mark.slow)])
def test_the_book_reads_on_a_phone_with_no_network(lessons, tmp_path):
    chosen = find_lessons(lessons)
    build_site(tmp_path, chosen)
    with page_without_network(390, 800) as page:
        for path in sorted(tmp_path.rglob("*.html")):
            assert "SOLUTION" not in path.read_text(encoding="utf-8")
            page.goto(path.as_uri())
            page.evaluate("MathJax.startup.promise")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
            assert page.locator("[data-mjx-error]").count() == 0, path
            assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)"), path
            if path.parent.name == "notebooks":
                assert page.locator("mjx-container").count() > 20
                assert page.locator("figcaption").count() >= 2
            for target in page.locator("a[href]").evaluate_all(
                "links => links.map(a => a.getAttribute('href'))"
            ):
                assert (path.parent / target.partition("#")[0]).exists() or "://" in target, (path, target)
    if len(chosen) > 1:
        assert list(tmp_path.glob("notebooks/09_*.gif"))
