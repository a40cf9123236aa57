"""Chromium, from PATH, kept off the network."""

import os

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.tools import program

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]  # fmt: skip


class Browser:
    def __init__(self, profile):
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if as_root else [])]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))

    def resize(self, size, scale=1):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, url, scheme="light", size=(1440, 900), scale=1):
        self.resize(size, scale)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(url)
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        """The words of each visible element that matches, read in one step, so that a redraw cannot intervene."""
        visible = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        found = self.run(f"return {visible}.map((each) => each.innerText ?? each.textContent)", selector)
        return [" ".join(text.split()) for text in found]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def act(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def until(self, condition):
        return WebDriverWait(self.driver, 90, poll_frequency=0.2).until(lambda _: condition())

    def complaints(self):
        """Script errors, and whatever the page's security policy had to block."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
