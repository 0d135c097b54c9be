"""Debian's Chromium, headless, on the server's page."""

import contextlib

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.e2e.server import wait_until

FLAGS = (
    "--headless",
    # A container runs as root, and has a small /dev/shm.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    # Chromium may reach nothing but loopback.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1000",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, server, fragment=""):
        self.driver.get("about:blank")
        self.errors()
        self.driver.get(f"http://{server.http_address}/{fragment}")

    def texts(self, selector):
        """Of the matching elements that are shown. One script reads all, so no poll intervenes."""
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((node) => node.checkVisibility()).map((node) => node.textContent)",
            selector,
        )

    def wait_for(self, selector, text=""):
        """The text of the first such element that has `text` in it."""

        def matches():
            return [found for found in self.texts(selector) if text in found]

        return wait_until(matches, f"'{text}' in {selector}")[0]

    def click(self, selector, text=""):
        self.wait_for(selector, text)
        self.driver.execute_script(
            "[...document.querySelectorAll(arguments[0])]"
            ".find((node) => node.textContent.includes(arguments[1])).click()",
            selector,
            text,
        )

    def type(self, selector, text):
        self.wait_for(selector)
        self.driver.find_element(By.CSS_SELECTOR, selector).send_keys(text)

    def download(self, selector, folder):
        """The file that a click saves in the empty `folder`."""
        behavior = {"behavior": "allow", "downloadPath": str(folder)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
        self.click(f"{selector}:enabled")
        return wait_until(
            lambda: [file for file in folder.glob("*.json") if file.stat().st_size], "the download"
        )[0]

    def errors(self):
        """Exceptions and breaches of the page's security policy, since the last call."""
        log = self.driver.get_log("browser")
        return [e["message"] for e in log if e["level"] == "SEVERE" and e["source"] != "network"]


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, Selenium downloads nothing.
    service = webdriver.ChromeService("/usr/bin/chromedriver")
    with webdriver.Chrome(options, service) as driver:
        yield Browser(driver)
