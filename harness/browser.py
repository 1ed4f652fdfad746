"""Headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from harness.conda import UnavailableError, need_program

DESKTOP, PHONE, PAPER = 1200, 360, 680  # the last is A4 within its margins
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    need_program("Chromium")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        raise UnavailableError(
            "the pages are tested in Chromium, which is not on PATH; on Debian: apt-get install chromium"
        )
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as browser:
        yield browser
