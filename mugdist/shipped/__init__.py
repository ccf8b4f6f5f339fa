"""The job scripts and sweep files, which `init` writes out for an install without a checkout.

In a checkout, `slurm` and `tune` here link to the top folders.
"""

import shlex
import sys
from pathlib import Path
from typing import Literal

from mugdist.disk.storage import replace_file

Outcome = Literal["written", "unchanged", "kept"]

_HERE = Path(__file__).parent
_SITE_FILE = "slurm/site.sh"
_EXECUTABLE = 0o111


def write_shipped(folder: Path) -> dict[Path, Outcome]:
    """Write the job scripts and sweep files into `folder`, and return what happened to each.

    An existing file that differs is kept, since the user may have changed it.
    """
    sources = sorted([*_HERE.glob("slurm/*.sh"), *_HERE.glob("tune/*.yaml")])
    files = {path.relative_to(_HERE).as_posix(): path.read_bytes() for path in sources}
    site = (
        "# Every job script runs this first. site.example.sh lists what else a site may need.\n"
        f"export MUGDIST_PYTHON={shlex.quote(sys.executable)}\n"
    )
    files[_SITE_FILE] = site.encode()
    return {folder / name: _write(folder / name, content) for name, content in files.items()}


def _write(path: Path, content: bytes) -> Outcome:
    if path.exists():
        return "unchanged" if path.read_bytes() == content else "kept"
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)
    if content.startswith(b"#!"):
        path.chmod(path.stat().st_mode | _EXECUTABLE)
    return "written"
