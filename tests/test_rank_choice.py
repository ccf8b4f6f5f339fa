"""The number of ranks that `--ranks auto` and a sweep take."""

import logging
from unittest import mock

import pytest
from support import ROOT, SMALL, run, small_settings

from mugdist.cluster.machine import Machine
from mugdist.model.geometry import PARTS
from mugdist.model.layout import RowLayout
from mugdist.parallel.sizes import TableSize, choose_ranks
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.resources import lay_out

GIB = 2**30


@pytest.mark.parametrize(("tables_per_gpu", "expected"), [(1.3, 1), (0.5, 3), (0.01, 8)])
def test_auto_takes_the_fewest_gpus_that_hold_the_table(
    dataset, monkeypatch, caplog, tables_per_gpu, expected
):
    settings = small_settings("dim=300", "batch_size=65536", "device=cuda")
    memory = 2 * GIB + tables_per_gpu * (size := TableSize.of(dataset, settings)).bytes
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    monkeypatch.setattr(
        "torch.cuda.get_device_properties", lambda _: mock.Mock(total_memory=memory)
    )
    with caplog.at_level(logging.INFO):
        assert choose_ranks(dataset, settings) == expected
    assert f"taking {expected} of 8 GPUs" in caplog.text
    assert ("fits one GPU" in (size.needless_sharding(8, memory) or "")) == (expected == 1)


@pytest.mark.parametrize(("gigabytes", "ranks"), [(48, 1), (64, 1), (75, 2)])
def test_an_h100_takes_a_table_that_it_can_hold(gigabytes, ranks):
    words, h100 = gigabytes * 10**9 // (4 * 305), 81_559 * 2**20
    assert (TableSize(words, RowLayout(300)).on_each_gpu(1) <= h100) == (ranks == 1)
    definition = load_sweep(ROOT / "tune/workstation.yaml", ["dim=300"], PARTS)
    assert lay_out([Machine(32, 4, h100)], definition, words, 8).resources.ranks == ranks


def test_the_command_takes_auto_and_numbers_only(dataset, tmp_path):
    command = "train", dataset.folder, "--out", tmp_path / "run", *SMALL, "--ranks"
    for bad in ("0", "two", "257"):
        assert "auto or a number from 1 to 256" in run(*command, bad, status=1).stderr
    assert "taking one rank" in run(*command, "auto").stderr
