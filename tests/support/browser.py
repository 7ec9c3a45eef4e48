"""A page in a real browser."""

import shutil
from contextlib import contextmanager

from tests.support.shared import needs


@contextmanager
def browser_page(width, height):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    needs(chromium, "Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": width, "height": height})
