"""`course site`: what is recorded, and how the book reads in Chromium from file://."""

import io
import itertools
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from playwright.sync_api import expect

from course_lib.explore.base import Explorer, slider
from course_lib.explore.trainer import Trainer
from course_lib.plots import figure
from course_lib.publish import record, site
from course_lib.syllabus import LESSONS, PRIMER, find_lessons
from tests.browser import needs_browser, page_without_network
from tests.publish.small_lesson import SOURCE, small_lesson

WIDE = f"""
# %% [markdown]
# ## Too wide for paper
# $${" + ".join(f"x_{{{k}}}" for k in range(40))}$$

# %%
print("{"long " * 40}")
"""
CUT_OFF = """[...document.querySelectorAll("main :is(pre, table, img, mjx-container > svg)")]
    .filter(node => node.checkVisibility())
    .filter(node => node.getBoundingClientRect().right > innerWidth + 1 || node.scrollWidth > node.clientWidth + 2)
    .map(node => node.outerHTML.slice(0, 200))"""


def line_with(**controls):
    fig, ax = figure("A line.", size=(2, 1))
    (line,) = ax.plot([0, 1], [0, 1], animated=True)
    return Explorer(fig, lambda a, **_: line.set_ydata([0, a]) or f"{a:g}", **controls)


def test_a_recorded_frame_is_the_live_one():
    explorer = line_with(a=slider("a", 0.5, 0.0, 2.0, 0.5))
    recording = record.Recording(explorer, "")
    pictures = [Image.open(io.BytesIO(picture)).convert("RGBA") for picture in recording.pictures]
    for a in (0.0, 1.0, 2.0):
        ((_, behind, over, caption),) = recording.films[a,]
        explorer.controls["a"].value = a
        shown = Image.alpha_composite(pictures[behind], pictures[over]).convert("RGB")
        assert np.abs(np.asarray(shown, float) - np.asarray(explorer.picture())).max() < 40
        assert caption.startswith(explorer.text) and ("arrowhead" in caption) == (a > 1)


def test_what_the_prose_names_is_recorded_with_no_allowance_left(monkeypatch):
    monkeypatch.setattr(record, "ALLOWANCE", np.zeros(3))
    explorer = line_with(
        a=slider("AR size", 0.0, -1.0, 1.0, 0.01), b=slider("MA size", 0.5, 0.1, 1e4, log=True)
    )
    recording = record.Recording(explorer, "As in lesson 07, try $a = -0.37$, and $b_2$ at three or 2,500.")
    assert set(recording.films) == set(itertools.product([-1, -0.37, 0, 0.5, 1], [0.1, 0.5, 3, 2500, 1e4]))


def test_a_run_that_fails_is_recorded_up_to_its_error():
    fig, _ = figure("Nothing.", size=(1, 1))
    trainer = Trainer(fig, lambda: (6 // (2 - k) for k in range(9)), lambda history: str(history[-1]))
    captions = [frame[-1].split(":")[0] for frame in record.Recording(trainer, "").films[()]]
    assert captions == ["3", "6", "ZeroDivisionError"]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """Lesson 03, and then lesson 05 in a second build. The small lesson stands in for both."""
    folder = tmp_path_factory.mktemp("book")
    sources = site.materials() | {"notebooks/03_bptt.ipynb": small_lesson(folder, SOURCE + WIDE)}
    sources["notebooks/05_costs.ipynb"] = small_lesson(folder, "# %% [markdown]\n# # Costs\n# Of a zeugma.")
    sources[f"notebooks/{PRIMER}.ipynb"] = small_lesson(folder, "# %% [markdown]\n# # Primer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "materials", lambda: sources)
        for number in ("03", "05"):
            assert site.build_site(folder, find_lessons(number)) == []
    return folder


def assert_all_linked(folder):
    """Next leads from the front page through every page, and every link and picture is there."""
    seen, path = [], folder / "index.html"
    while path:
        seen.append(path.resolve())
        page = BeautifulSoup(text := path.read_text(encoding="utf-8"), "html.parser")
        assert "SOLUTION" not in text
        for node in page.select("[href], [src]"):
            target = urlparse(node.get("href") or node["src"])
            assert target.scheme or (path.parent / unquote(target.path)).exists(), (path, target)
        path = (link := page.select_one("a[rel=next]")) and (path.parent / link["href"]).resolve()
    assert sorted(seen) == sorted(path.resolve() for path in folder.rglob("*.html"))


def test_a_second_build_keeps_every_page_linked(book):
    assert_all_linked(book)
    assert (book / "exercises" / "03_bptt.html").exists()
    assert "05_costs.html" in (book / "notebooks" / "03_bptt.html").read_text(encoding="utf-8")


@needs_browser
def test_controls_questions_search_and_print_on_a_phone(book):
    with page_without_network(390, 800) as page:
        page.goto((book / "notebooks" / "03_bptt.html").as_uri())
        page.evaluate("MathJax.startup.promise")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        expect(page.get_by_text("itertools")).to_be_hidden()
        explorer, trainer = page.locator(".explorer").all()
        caption = explorer.locator(".on-screen p")
        before = explorer.locator(".on-screen .picture").screenshot()
        explorer.get_by_role("slider").press("End")
        expect(caption).to_have_text("<Slope> 90.")
        explorer.get_by_role("checkbox").check()
        expect(caption).to_have_text("<Slope> -90.")
        assert explorer.locator(".on-screen .picture").screenshot() != before
        while explorer.locator("output").inner_text() != "37":
            assert explorer.locator("output").inner_text() != "0"
            explorer.get_by_role("slider").press("ArrowLeft")
        expect(caption).to_have_text("<Slope> -37.")

        caption = trainer.locator(".on-screen p")
        trainer.get_by_role("button", name="Start").click()
        expect(caption).to_have_text("<Slope> 30.")
        trainer.get_by_role("combobox").select_option(label="3")
        expect(caption).to_have_text("<Slope> 0.")
        trainer.get_by_role("slider").fill("20")
        expect(caption).to_have_text("<Slope> 60.")

        expect(page.get_by_text("The slope is positive")).to_be_hidden()
        page.locator(".choice summary").last.click()
        expect(page.get_by_text("The slope is positive")).to_be_visible()

        page.set_viewport_size({"width": 672, "height": 800})  # A4, less its margins
        page.emulate_media(media="print")
        assert page.evaluate(CUT_OFF) == []
        page.emulate_media(media="screen")

        page.get_by_role("button", name="Contents and search").click()
        page.get_by_role("searchbox").fill("ZEUGMA")
        page.locator("#found a").click()
        expect(page.get_by_role("heading", name="Costs")).to_be_visible()


@needs_browser
@pytest.mark.slow
def test_the_whole_book_is_light_and_whole_on_a_phone_and_on_paper(tmp_path):
    site.build_site(tmp_path, LESSONS)
    assert_all_linked(tmp_path)
    assert_reads_well(tmp_path)


def assert_reads_well(folder):
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 200e6
    assert [path for path in folder.rglob("films.js") if b"Error: " in path.read_bytes()] == []
    faults, loaded = [], set()
    with page_without_network() as page:
        page.on("request", lambda request: loaded.add(unquote(urlparse(request.url).path)))
        for path in sorted(folder.rglob("*.html")):
            loaded.clear()
            page.set_viewport_size({"width": 390, "height": 800})
            page.emulate_media(media="screen")
            page.goto(path.as_uri())
            page.evaluate("window.MathJax.startup.promise")
            found = {
                "heavy": sum((folder / name).stat().st_size for name in loaded) > 3e6,
                "too wide": page.evaluate("document.documentElement.scrollWidth") > 390,
                "bad mathematics": page.locator("[data-mjx-error]").count(),
                "a lost picture": page.evaluate("[...document.images].some(image => !image.naturalWidth)"),
                "no controls": path.match("notebooks/*")
                and path.stem != PRIMER
                and page.locator(".controls").count() < 2,
            }
            page.set_viewport_size({"width": 672, "height": 800})
            page.emulate_media(media="print")
            found["cut off on paper"] = page.evaluate(CUT_OFF)
            faults += [(path.name, fault, what) for fault, what in found.items() if what]
    assert faults == []
