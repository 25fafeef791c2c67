"""Debian's Chromium, headless, with no way to reach another machine."""

import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver


@contextmanager
def chromium():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("chromium and chromium-driver are not installed")
    options = webdriver.ChromeOptions()
    for argument in ("headless", "no-sandbox", "window-size=1280,900", "disable-dev-shm-usage"):
        options.add_argument(f"--{argument}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def texts(browser, selector):
    """Read in one call, since the page may replace its elements between two."""
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.innerText)"
    return browser.execute_script(script, selector)
