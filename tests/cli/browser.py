"""Opens the pages that pages_test.cpp made in headless Chromium, from file://, and uses them.

Arguments: the folder, the slide whose name holds markup, and the x, y and side of the marked slide's marker.
With MILGRAD_SCREENSHOTS set to a folder, it saves a picture of each page there.
"""

import json
import os
import sys
import unittest
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

FOLDER, NAME = Path(sys.argv[1]), sys.argv[2]
MARKER_X, MARKER_Y, MARKER_SIDE = map(float, sys.argv[3:6])

# The left, top, right and bottom of a canvas's pixels that have little blue, as black and the maps' tints do.
MARKED_EDGES = """
const {width, height} = arguments[0], pixels = arguments[0].getContext('2d').getImageData(0, 0, width, height).data;
let edges = [Infinity, Infinity, 0, 0];
for (let i = 0; i < width * height; ++i) {
  const [blue, alpha] = pixels.subarray(4 * i + 2, 4 * i + 4), x = i % width, y = Math.floor(i / width);
  if (alpha < 128 || blue >= 128) continue;
  edges = [Math.min(edges[0], x), Math.min(edges[1], y), Math.max(edges[2], x + 1), Math.max(edges[3], y + 1)];
}
return edges;"""


class Pages(unittest.TestCase):
    browser: Any

    @classmethod
    def setUpClass(cls) -> None:
        options = webdriver.ChromeOptions()
        # Containers run as root, where Chromium's sandbox won't start. No name resolves, so nothing leaves the machine.
        for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(f"--{flag}")
        options.add_argument("--window-size=1440,1000")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        cls.browser = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.get("about:blank")
        cls.browser.get_log("performance")

    def tearDown(self) -> None:
        self.assertEqual(self.browser.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
        self.assertTrue(urls)
        self.assertEqual([url for url in urls if not url.startswith((FOLDER.as_uri(), "data:"))], [])

    def all(self, selector: str) -> Any:
        return self.browser.find_elements("css selector", selector)

    def one(self, selector: str) -> Any:
        return self.browser.find_element("css selector", selector)

    def settle(self) -> None:
        """Waits until the page has drawn itself and its fades have ended."""
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() =>"
            " Promise.allSettled(document.getAnimations().map(fade => fade.finished)).then(arguments[0])))"
        )

    def click(self, element: Any) -> None:
        element.click()
        self.settle()

    def visit(self, page: str, picture: str) -> None:
        self.browser.get((FOLDER / page).as_uri())
        broken = self.browser.execute_async_script(
            "Promise.allSettled([...document.images].map(image => (image.loading = 'eager', image.decode())))"
            ".then(results => arguments[0](results.filter(result => result.status === 'rejected').length))"
        )
        self.assertEqual(broken, 0)
        self.assertEqual(self.all("u, [onerror]"), [])
        self.assertEqual(len(self.all("script")), 1)
        self.settle()
        if "MILGRAD_SCREENSHOTS" in os.environ:
            self.browser.save_screenshot(f"{os.environ['MILGRAD_SCREENSHOTS']}/{picture}.png")

    def column(self, number: int) -> list[str]:
        return [cell.get_property("textContent") for cell in self.all(f".rows tr:not([hidden]) td:nth-child({number})")]

    def point_at_centre(self) -> tuple[float, float]:
        stage = self.one("#stage")
        webdriver.ActionChains(self.browser).move_to_element(stage).move_by_offset(1, 0).move_by_offset(-1, 0).perform()
        words = self.one("#readout").text.replace(",", "").split()
        return float(words[1]), float(words[3])

    def microns_a_pixel(self) -> float:
        length, unit = self.one("#scale span").text.split()
        return float(length) * {"mm": 1000, "µm": 1}[unit] / float(self.one("#scale i").rect["width"])

    def test_reports(self) -> None:
        for run, plots in (("run", 10), ("pixel-run", 10), ("predictions", 4)):
            self.visit(f"{run}/report.html", f"report-{run}")
            self.assertEqual(len(self.all("figure svg")), plots)
            self.assertIn("</script><u>t", self.one("header").text)
            self.assertIn(NAME, self.column(2))
            rows = [(outcome == "right", float(p)) for outcome, p in zip(self.column(6), self.column(7), strict=True)]
            self.assertEqual(rows, sorted(rows))
            for reverse in (False, True):
                self.click(self.all(".rows th")[7])
                self.assertEqual(self.column(8), sorted(self.column(8), key=float, reverse=reverse))
            self.one("#filter").send_keys("ONERROR")
            self.assertEqual(self.column(2), [NAME])
        self.click(self.one("tr:not([hidden]) a"))
        self.assertEqual(self.one("h1").text, NAME)

    def test_study_pages(self) -> None:
        self.visit("study/summary.html", "summary")
        self.assertEqual(self.column(1), ["label", "<u>age", "survival"] * 2)
        self.click(self.all(".rows a")[1])
        self.assertIn("The model predicts <u>age", self.one("header").text)
        self.visit("study/survival/report.html", "report-survival")
        self.assertIn("Number at risk", self.one("figure svg").text)
        self.visit("comparison/comparison.html", "comparison")
        self.assertEqual([heading.text for heading in self.all("h3")], ["Difference from run"] * 2)
        self.visit("ages/index.html", "index-ages")
        self.assertEqual(self.column(4), sorted(self.column(4), key=float, reverse=True))
        self.visit("ages/slide_012/index.html", "slide-age")
        self.assertIn("Raises <u>age", self.one("aside").text)

    def test_plots_are_valid_svg(self) -> None:
        plots = sorted((FOLDER / "run/plots").iterdir())
        self.assertEqual(len(plots), 10)
        for plot in plots:
            self.browser.get(plot.as_uri())
            self.assertEqual(self.all("parsererror, u"), [])
            self.assertTrue(self.all("text"))

    def test_contact_sheet(self) -> None:
        self.visit("features/tissue.html", "tissue")
        self.assertEqual(len(self.all(".sheet img")), 16)
        self.assertIn(NAME, [name.text for name in self.all(".sheet b")])

    def test_index_links_to_slides_and_back(self) -> None:
        self.visit("predictions/index.html", "index")
        self.assertEqual(len(self.all("td img")), 16)
        self.click(self.all("td:nth-child(2) a")[self.column(2).index(NAME)])
        self.assertEqual(self.one("h1").text, NAME)
        self.click(self.one("header a"))
        self.assertEqual(self.one("h1").text, "Predictions")

    def test_layers_switch_and_fade(self) -> None:
        for folder, count in (("predictions", 4), ("pixel-predictions", 2)):
            self.visit(f"{folder}/{NAME}/index.html", f"slide-{folder}")
            self.assertTrue(self.all(".tile img"))
            stage, pictures, legends = self.one("#stage"), [], set()
            for choice in self.all(".choice label"):
                self.click(choice)
                pictures.append(stage.screenshot_as_png)
                legends.add(self.one("#legend").text)
            self.one("#opacity").send_keys(webdriver.Keys.HOME)
            self.settle()
            self.assertEqual(stage.screenshot_as_png, pictures[0])
            self.click(self.one("#outlined"))
            pictures.append(stage.screenshot_as_png)
            self.assertEqual((len(set(pictures)), len(legends)), (count + 2, count + 1))

    def test_quiet_tiles_leave_the_tissue_as_it_is(self) -> None:
        self.visit("marked/index.html", "marked")
        tissue, _, evidence, _, _ = self.all("canvas")
        self.assertEqual(tissue.value_of_css_property("filter"), "none")
        centre = "const {width, height} = arguments[0]; return arguments[0].getContext('2d')"
        centre += ".getImageData(width / 2, height / 2, 1, 1).data[3]"
        self.assertEqual([self.browser.execute_script(centre, canvas) for canvas in (tissue, evidence)], [255, 0])

    def test_each_kind_of_outline_has_a_switch(self) -> None:
        self.visit("marked/index.html", "marked")
        stage = self.one("#stage")
        pictures = {stage.screenshot_as_png}
        for switch in ("#outlined", "#predicted", "#outlined"):
            self.click(self.one(switch))
            pictures.add(stage.screenshot_as_png)
        self.assertEqual(len(pictures), 4)

    def test_marker_lands_within_a_pixel(self) -> None:
        self.visit("marked/index.html", "marked")
        self.click(self.all(".choice label")[3])
        stage = self.one("#stage").rect
        across, down = MARKER_X + MARKER_SIDE, MARKER_Y + MARKER_SIDE  # The page opens on the tiles, with a margin.
        scale = 0.9 * min(stage["width"] / across, stage["height"] / down)
        left = stage["width"] / 2 + (MARKER_X - across / 2) * scale
        top = stage["height"] / 2 + (MARKER_Y - down / 2) * scale
        wanted = [left, top, left + MARKER_SIDE * scale, top + MARKER_SIDE * scale]
        tissue, _, evidence, probability, marks = self.all("canvas")
        for canvas, stroke in ((tissue, 0), (evidence, 0), (probability, 0), (marks, 2)):
            edges = self.browser.execute_script(MARKED_EDGES, canvas)
            for edge, place, outward in zip(edges, wanted, (-1, -1, 1, 1), strict=True):
                self.assertAlmostEqual(edge, place + stroke * outward, delta=1)
        self.assertAlmostEqual(self.microns_a_pixel() * scale / 0.25, 1, delta=0.02)

    def test_pan_zoom_and_links_to_tiles(self) -> None:
        self.visit("marked/index.html", "marked")
        stage, whole, centre = self.one("#stage"), self.microns_a_pixel(), self.point_at_centre()
        self.click(self.one("#closer"))
        self.assertAlmostEqual(whole / self.microns_a_pixel(), 2, delta=0.05)
        webdriver.ActionChains(self.browser).drag_and_drop_by_offset(stage, -100, 0).perform()
        self.assertAlmostEqual((self.point_at_centre()[0] - centre[0]) * 0.25 / (whole / 2), 100, delta=3)
        webdriver.ActionChains(self.browser).scroll_from_origin(ScrollOrigin.from_element(stage), 0, -400).perform()
        self.settle()
        self.assertLess(self.microns_a_pixel(), whole / 3)
        stage.send_keys(webdriver.Keys.ARROW_DOWN)
        self.assertGreater(self.point_at_centre()[1], centre[1] + 100)
        self.click(self.one("#fit"))
        self.assertEqual((self.microns_a_pixel(), self.point_at_centre()), (whole, centre))

        self.assertEqual(len(self.all(".tile")), 1)
        self.click(self.one(".for .tile"))
        for place, corner in zip(self.point_at_centre(), (MARKER_X, MARKER_Y), strict=True):
            self.assertAlmostEqual(place, corner + MARKER_SIDE / 2, delta=2 * self.microns_a_pixel() / 0.25)
        self.assertIn("evidence +100%", self.one("#readout").text)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
