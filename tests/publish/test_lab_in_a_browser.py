"""`course lab`, as a student meets it."""

import json
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from course_lib.publish.lab import course_folder
from tests.browser import move, needs_browser, page_without_network, server, train_and_stop
from tests.publish.small_lesson import small_lesson

pytestmark = needs_browser


def choose(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def test_the_map_leads_to_a_live_lesson_which_reopens_as_stills(tmp_path):
    lesson = course_folder(tmp_path / "mine") / "notebooks" / "03_bptt.ipynb"
    lesson.write_bytes(small_lesson(tmp_path))
    with server(tmp_path, "lab", "mine") as (about, link), page_without_network(height=2500) as page:
        assert about["hostname"] == "127.0.0.1"
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"{about['url']}api/contents")
        page.goto(link)
        page.get_by_role("link", name="Back-propagation through time").click()
        page.get_by_role("heading", name="A small lesson").click()
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        choose(page, "Run", "Run All Cells")

        explorer = page.locator(".widget-vbox", has_text="flip")
        before = explorer.locator("img").screenshot()
        move(explorer.locator(".widget-slider"))
        expect(explorer).to_contain_text("<Slope> 90.")
        assert explorer.locator("img").screenshot() != before
        assert train_and_stop(page.locator(".widget-vbox", has_text="stride")) > 0
        expect(page.get_by_text("Jupyter news")).to_have_count(0)

        with page.expect_response(lambda reply: reply.request.method == "PUT" and "03_bptt" in reply.url):
            page.keyboard.press("ControlOrMeta+s")
        assert "widget-view" not in json.dumps(json.loads(lesson.read_bytes())["cells"])
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{about['url']}lab/tree/notebooks/03_bptt.ipynb?reset")
        expect(page.get_by_text("A still picture. To bring back its controls")).to_have_count(2)
        expect(page.locator(".jp-RenderedImage img")).to_have_count(2)

        page.get_by_role("menuitem", name="File", exact=True).click()
        page.locator(".lm-Menu-itemLabel").get_by_text("New", exact=True).click()
        with page.expect_websocket(lambda socket: "/terminals/" in socket.url) as opened:
            page.locator(".lm-Menu-itemLabel").get_by_text("Terminal", exact=True).click()
        terminal = opened.value
        terminal.wait_for_event("framereceived", lambda frame: "stdout" in frame)
        with terminal.expect_event(
            "framereceived", lambda frame: "Usage" in frame or "not found" in frame
        ) as said:
            page.locator(".jp-Terminal").click()
            page.keyboard.type("course --help\n")
        assert "Usage: course" in said.value
