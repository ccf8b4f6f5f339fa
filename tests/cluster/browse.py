"""Run on the laptop: log in to the dashboard with Chromium, and print what its leaderboard shows.

Usage: browse.py URL TOKEN_FILE SCREENSHOT

For each pattern in its input, it waits until the leaderboard shows it, and prints the page's text
as one line of JSON.
"""

import json
import re
import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

PATIENCE = 200  # seconds


def leaderboard(page):
    page.goto("about:blank")
    page.goto(url)
    page.get_by_text(re.compile("^Leaderboard-")).click()  # the only click from the first page
    page.get_by_text("Submission ID").wait_for()
    page.wait_for_timeout(3000)  # for the job's output, which a pending job does not have
    page.screenshot(path=screenshot)
    return " ".join(page.inner_text("body").split())


url, token_file, screenshot = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 1080})
    page.set_default_timeout(1000 * PATIENCE)
    page.goto(url)
    page.locator("input[type=password]").fill(Path(token_file).read_text().strip())
    page.get_by_role("button", name="Submit").click()
    page.locator("input[type=password]").wait_for(state="hidden")
    for line in sys.stdin:
        pattern, deadline = line.strip(), time.monotonic() + PATIENCE
        while not re.search(pattern, text := leaderboard(page)) and time.monotonic() < deadline:
            pass
        print(json.dumps(text), flush=True)
