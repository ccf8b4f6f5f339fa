"""Run on the laptop: log in to the dashboard with Chromium, and print what its pages show.

Usage: browse.py URL TOKEN_FILE SCREENSHOT

For each line `PAGE PATTERN` of its input, it waits until that page shows the pattern, and prints
the page's text as one line of JSON. PAGE is `leaderboard`, `actors` or `log`.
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


def actors(page):
    page.goto("about:blank")
    page.goto(f"{url}/#/actors")
    page.wait_for_timeout(2000)
    return "\n".join(" ".join(row.split()) for row in page.get_by_role("row").all_inner_texts())


def log(page):
    return page.request.get(f"{url}/api/v0/logs/file?node_ip=10.7.0.11&filename=trials.log").text()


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
        name, pattern = line.strip().split(" ", 1)
        look, deadline = globals()[name], time.monotonic() + PATIENCE
        while not re.search(pattern, text := look(page)) and time.monotonic() < deadline:
            pass
        print(json.dumps(text), flush=True)
