"""Driving the annotation pages in the system's Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
DESKTOP = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def playing(page, other_than=None):
    """Wait until a clip plays, and return its id. With `other_than`, None if no further clip is left."""
    script = """before => {
        const video = document.querySelector('video.current');
        if (video && video.clip !== before && video.loaded && !video.paused) return [video.clip];
        return before && document.querySelector('.empty:not([hidden]) h2') && [null];
    }"""
    return page.wait_for_function(script, arg=other_than).json_value()[0]
