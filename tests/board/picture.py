"""`python -m tests.board.picture` makes docs/board.png: the served board, on the demo's morning.

It needs Chromium, and `pip install pillow` to keep the file small.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image

from gitledger.demo.night import until_morning
from gitledger.demo.stage import Stage
from tests.board.browser import Browser
from tests.board.conftest import URL, Running
from tests.support.world import Clone

PICTURE = Path(__file__).parents[2] / "docs" / "board.png"


def main(folder):
    stage = Stage(folder, lambda lines: None)
    until_morning(stage)
    stage.close()
    server = Running(Clone((folder / "mac").rename(folder / "shop")), ["board", "--serve", "--port", 0])
    browser = Browser(folder / "chromium")
    try:
        browser.open(server.wait_for(URL) + "#task-007", size=(1360, 820))
        browser.until(lambda: browser.texts(".file"))
        browser.find("[data-decision=rework]").click()
        browser.find("textarea").click()
        browser.find("textarea").send_keys("The amount is in cents, so $50 is 5000. Put the test back.")
        screenshot = Image.open(io.BytesIO(browser.driver.get_screenshot_as_png())).convert("RGB")
    finally:
        browser.driver.quit()
        server.stop()
    screenshot.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
