"""The manual's examples run, and name no option that is not there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support import PAGES, PATIENCE, ROOT

import mugdist
from mugdist.cli.app import app
from mugdist.data.dataset import PrepareSettings

RUNNABLE = ("data", "using", "prediction")  # in order: each uses the files of those before it


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_examples_run(pipeline, finished_run, tmp_path):  # the run has compiled the kernels
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(pipeline.parent),
    }
    examples = [("sh", "mugdist init")]
    examples += [block for name in RUNNABLE for block in blocks(ROOT / f"docs/{name}.md")]
    examples += [block for block in blocks(ROOT / "docs/formats.md") if block[0] == "python"]
    for language, code in examples:
        program = ["bash", "-eo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*program, "-c", code],
            cwd=tmp_path,
            env=environment,
            timeout=PATIENCE,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, code + done.stdout + done.stderr
    assert (tmp_path / "winner/model.json").exists()
    assert mugdist.load(tmp_path / "with-wee1").type_of("WEE1") == "gene"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    commands = typer.main.get_command(app).commands
    scripts = "".join(code for language, code in blocks(page) if language == "sh")
    for name, rest in re.findall(r"\bmugdist (\w+)([^#\n]*)", scripts.replace("\\\n", "")):
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known, rest


def test_every_option_of_prepare_is_explained():
    text = (ROOT / "docs/data.md").read_text()
    shared = ("corpus_separator", "corpus_skip_lines", "corpus_encoding")  # "and so on"
    flags = [f"`--{n.replace('_', '-')}" for n in PrepareSettings.model_fields if n not in shared]
    assert [flag for flag in flags if flag not in text] == []


def test_the_plugins_that_are_shown_are_those_that_are_tested():
    files = [path.read_text() for path in ROOT.glob("docs/examples/*.py")]
    shown = [code for kind, code in blocks(ROOT / "docs/extending.md") if kind == "python"]
    assert len(shown) == 3
    assert all(any(file.endswith(code) for file in files) for code in shown)
