"""Helpers that several test files share."""

import subprocess
import sys
import time
from pathlib import Path

import torch

from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset, PrepareSettings
from mugdist.data.prepare import prepare
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.saved import load_model
from mugdist.team import Team

ROOT = Path(__file__).parent.parent
MUGDIST = [sys.executable, "-m", "mugdist"]
PATIENCE = 400  # seconds; only ends a hang
SMALL = ["dim=16", "batch_size=256", "kg.epochs=10", "syntax.epochs=1", "device=cpu"]


def run(*arguments, launcher=(), status=0, **options):
    command = [*map(str, launcher), *MUGDIST, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def start(*arguments):
    command = [*MUGDIST, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def small_settings(*overrides):
    return load_settings(None, [*SMALL, "threads=1", *overrides], ARCHITECTURES)


def make_dataset(out, kg=None, corpus=(), **settings):
    prepare(kg, corpus, out, PrepareSettings(**settings), Team())
    return Dataset(out)


def folder_bytes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def weights(path):
    model, _ = load_model(path)
    return model.rows, model.relations


def assert_same_bits(first, second):
    assert all(map(torch.equal, weights(first), weights(second)))


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 0xFF
    path.write_bytes(content)


def conllu(*sentences):
    """Each token is (form, part of speech, head, relation)."""
    return "".join(
        "".join(
            f"{number}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
            for number, (form, tag, head, relation) in enumerate(sentence, 1)
        )
        + "\n"
        for sentence in sentences
    )
