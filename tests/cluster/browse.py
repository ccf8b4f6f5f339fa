"""Run on the laptop: log in to the dashboard with Chromium, and print what its pages show.

Usage: browse.py URL TOKEN_FILE PATTERN_TO_WAIT_FOR SCREENSHOT
"""

import json
import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

PATIENCE_MS = 200_000

url, token_file, pattern, screenshot = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1400, "height": 660})
    page.set_default_timeout(PATIENCE_MS)
    page.goto(f"{url}/#/actors")
    page.locator("input[type=password]").fill(Path(token_file).read_text().strip())
    page.get_by_role("button", name="Submit").click()
    page.get_by_role("row").filter(has_text=re.compile(pattern)).filter(
        has_text="ALIVE"
    ).first.wait_for()
    page.screenshot(path=screenshot)
    rows = [" ".join(row.split()) for row in page.get_by_role("row").all_inner_texts()]
    log = page.request.get(f"{url}/api/v0/logs/file?node_ip=10.7.0.11&filename=trials.log").text()
    print(json.dumps({"rows": rows, "log": log}))
