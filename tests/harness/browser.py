"""Headless Chromium, showing a server's monitor."""

import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains

from harness.waiting import wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
         "--disable-background-networking", "--disable-component-update", "--disable-sync",
         "--disable-dev-shm-usage", "--window-size=1280,1000",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        # Its only servers are the tests' own, with certificates that the tests have made.
        options.accept_insecure_certs = True
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                                       options=options)

    def close(self):
        self.driver.quit()

    def open(self, server, route=""):
        self.driver.get(f"{server.url}/#/{route}")

    def leave(self):
        """Returns the errors of scripts and of the Content-Security-Policy since the last call."""
        self.driver.get("about:blank")
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["source"] != "network"]

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector)

    def rows(self, table):
        """The cells' texts, by the table's label."""
        return self.driver.execute_script(
            "return [...document.querySelectorAll(`[aria-label='${arguments[0]}'] tbody tr`)]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))", table)

    def expect(self, text, selector="body"):
        wait_until(lambda: any(text in each for each in self.texts(selector)),
                   f"{text!r} in {selector}")

    def click(self, name, by="link text"):
        """Looks again if the page is redrawn between finding the element and clicking it."""
        def has_clicked():
            try:
                self.driver.find_element(by, name).click()
            except (NoSuchElementException, StaleElementReferenceException):
                return False
            return True
        wait_until(has_clicked, f"an element with the {by} {name!r}")

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    @property
    def focused(self):
        return self.driver.switch_to.active_element

    def evaluate(self, module, expression):
        """The value of a JavaScript expression in which `m` is one of the page's modules."""
        return self.driver.execute_script(f"return import('./{module}').then((m) => {expression})")
