"""The `report` command, which writes once or keeps the report current while a sweep runs."""

import time
from pathlib import Path

from mugdist.cli.status import follow
from mugdist.cli.terminal import say
from mugdist.report.run import PAGE, write_report

_SECONDS_BETWEEN_REPORTS = 30


def report_once(sweep: Path, out: Path, configuration: str | None) -> None:
    if missing := write_report(sweep, out, configuration).missing:
        say("\n  ".join(["What is missing:", *missing]))
    say(f"The report is {out / PAGE}, with its figures and tables beside it.")


def keep_reporting(sweep: Path, out: Path, configuration: str | None) -> None:
    shown = None
    for status, is_live in follow(sweep, _SECONDS_BETWEEN_REPORTS):
        if not is_live or "job" not in status:  # the second is a training, which gets its error
            report_once(sweep, out, configuration)
        elif status.get("trials") != shown:
            shown = status.get("trials")
            write_report(sweep, out, configuration, reload_seconds=_SECONDS_BETWEEN_REPORTS)
            say(f"{time.strftime('%H:%M:%S')} wrote {out / PAGE}, which reloads itself")
