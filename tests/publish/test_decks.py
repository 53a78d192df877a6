"""`course slides`, as a lecturer meets it."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from course_lib.publish.lab import course_folder
from tests.browser import move, needs_browser, page_without_network, server, train_and_stop
from tests.publish.small_lesson import SOURCE, small_lesson
from tests.support import each_lesson

pytestmark = needs_browser
OVERFLOW = """cells => {
    const inner = cells.flatMap(cell => [...cell.querySelectorAll("mjx-math, img, table, pre")]);
    const right = Math.max(0, ...inner.map(node => node.getBoundingClientRect().left + node.scrollWidth));
    return [Math.round(cells.at(-1).getBoundingClientRect().bottom - innerHeight), Math.round(right - innerWidth)];
}"""
SOURCES = "jupyterapp.shell.currentWidget.content.widgets.map(cell => cell.model.sharedModel.getSource())"
SETTLED = """async () => {
    await document.fonts.ready;
    await Promise.all([...document.querySelectorAll(".deck-shown img")].map(image => image.decode()));
    for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
}"""


def with_small_lesson(folder, source=SOURCE):
    lesson = course_folder(folder) / "notebooks" / "03_bptt.ipynb"
    lesson.write_bytes(small_lesson(folder, source))
    return lesson


def turn(page, key, to):
    page.keyboard.press(key)
    expect(page.locator("#deck-number")).to_have_text(f"{to} / 5")


def test_a_lecture_with_typing_controls_and_stray_keys_leaves_the_lesson_as_it_was(tmp_path):
    lesson = with_small_lesson(tmp_path)
    files = {path: path.read_bytes() for path in lesson.parent.rglob("*.ipynb")}
    with server(tmp_path, "slides", "03") as (_, link), page_without_network() as page:
        page.goto(link)
        page.wait_for_selector("body[data-deck=ready]", state="attached")
        slide, written = page.locator(".deck-shown"), page.evaluate(SOURCES)

        slide.locator("h1").dblclick()
        page.keyboard.type("xdd2amybb")
        assert page.evaluate(SOURCES) == written
        expect(slide.locator("mjx-container")).to_be_visible()
        page.get_by_role("button", name="Next slide").click()
        expect(slide.first).to_contain_text("Some code")

        slide.locator(".cm-line").last.click()
        page.keyboard.press("End")
        page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        page.keyboard.type("; print(11 * 11)  # demo")
        page.keyboard.press("ArrowDown")
        turn(page, "Shift+Enter", to=2)
        expect(slide.locator(".jp-OutputArea-output")).to_have_text(re.compile(r"42\s+121"))
        assert (
            page.evaluate("parseFloat(getComputedStyle(document.querySelector('.deck-shown pre')).fontSize)")
            > 24
        )
        written = [text + "; print(11 * 11)  # demo" * (text == "print(6 * 7)") for text in written]

        turn(page, "PageDown", to=3)
        slide.get_by_role("checkbox").click()
        expect(slide.last).to_contain_text("<Slope> -5.")
        page.keyboard.type("x1")
        turn(page, "PageDown", to=4)
        expect(slide.locator("blockquote").last).to_be_hidden()
        slide.locator("summary").last.click()
        expect(slide.locator("blockquote").last).to_be_visible()
        turn(page, "Space", to=5)
        turn(page, "ArrowLeft", to=4)
        expect(slide.locator("blockquote").last).to_be_hidden()
        turn(page, "PageUp", to=3)
        slide.locator(".widget-readout").fill("12")
        turn(page, "Enter", to=3)
        expect(slide.last).to_contain_text("<Slope> -12.")
        slide.locator(".noUi-handle").focus()
        turn(page, "ArrowRight", to=3)
        expect(slide.last).to_contain_text("<Slope> -13.")
        assert slide.locator("img").evaluate("image => image.naturalWidth") >= 1800
        slide.locator(".widget-readout").click()
        page.keyboard.press("Shift+Escape")
        page.get_by_role("menuitem", name="File").wait_for()
        page.get_by_role("button", name="Present").click()
        turn(page, "Home", to=1)
        turn(page, "End", to=5)
        assert page.evaluate(SOURCES) == written

        page.reload()
        page.wait_for_selector("body[data-deck=ready]", state="attached")
        expect(slide.first).to_contain_text("A trainer")
        assert train_and_stop(slide.locator(".widget-vbox")) > 0
    assert {path: path.read_bytes() for path in lesson.parent.rglob("*.ipynb")} == files
    assert not list((tmp_path / ".jupyter-CONFIG").rglob("*.jupyterlab-*")), "the deck left settings behind"


@pytest.mark.slow
def test_a_deck_says_which_cell_failed_and_opens_though_one_never_ends(tmp_path):
    with_small_lesson(tmp_path, SOURCE.replace("6 * 7", "unheard_of") + "# %%\nimport time\ntime.sleep(9999)")
    with server(tmp_path, "slides", "03") as (_, link), page_without_network() as page:
        page.goto(link)
        notice = page.locator("#deck-notice")
        expect(notice).to_contain_text("5 of 6 cells")
        expect(notice).not_to_have_class("covering")
        turn(page, "End", to=5)
        expect(page.locator(".deck-shown img")).to_be_visible()
        notice.get_by_role("button", name="Interrupt").click()
        expect(notice).to_contain_text(re.compile("slide 2 failed.*NameError.*unheard_of", re.DOTALL))


@pytest.mark.slow
@each_lesson
def test_every_slide_fits_and_every_slider_is_live(lesson, tmp_path):
    course_folder(tmp_path)
    pictures, faults = os.environ.get("SLIDE_PICTURES"), []
    with server(tmp_path, "slides", lesson.number) as (_, link), page_without_network() as page:
        page.goto(link)
        page.wait_for_selector("body[data-deck]", state="attached")
        expect(page.locator("#deck-notice p")).to_be_empty()
        slide = page.locator(".deck-shown")
        for number in range(1, int(page.locator("#deck-number").inner_text().split("/")[1]) + 1):
            name = f"slide {number}, {slide.first.inner_text().strip().splitlines()[0]}"
            widgets = slide.locator(".jp-OutputArea-output > .widget-vbox").all()
            for widget in widgets:
                if widget.get_by_role("button", name="Start").count():
                    train_and_stop(widget)
            for width, height in ((1024, 768), (1280, 720)):
                page.set_viewport_size({"width": width, "height": height})
                page.evaluate(SETTLED)
                if pictures:
                    page.screenshot(path=Path(pictures, f"{lesson.number}-{number:02}-{width}.png"))
                if max(overflow := slide.evaluate_all(OVERFLOW)) > 0:
                    faults.append(f"{name}: too tall and wide by {overflow} px at {width} x {height}")
            if float(page.evaluate("document.body.style.getPropertyValue('--scale')")) < 0.75:
                faults.append(f"{name}: it fits only in small type")
            for widget in widgets:
                for slider in widget.locator(".widget-slider").all()[::-1]:
                    before = widget.locator("img").get_attribute("src")
                    move(slider)
                    if not widget.get_by_role(
                        "button", name="Start"
                    ).count():  # untrained runs may look alike
                        expect(widget.locator("img")).not_to_have_attribute("src", before)
            broken = (
                "[data-mjx-error], mjx-merror, .jupyter-widgets-error-widget, [role=alert], .jp-mod-error"
            )
            if slide.locator(broken).count() or re.search(r"\$.+\$|\\frac", slide.first.inner_text()):
                faults.append(f"{name}: an error, or mathematics that is not typeset")
            page.keyboard.press("PageDown")
    assert faults == []
