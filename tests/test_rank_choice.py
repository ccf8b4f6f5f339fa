"""The time model of a step on GPUs, and the number of ranks that it chooses."""

import logging
from unittest import mock

import pytest
from support import ROOT, SMALL, run, small_settings

from mugdist.bench.synthetic import write_synthetic
from mugdist.cluster.machine import Machine
from mugdist.model.geometry import PARTS
from mugdist.model.layout import RowLayout
from mugdist.parallel.sizes import TableSize
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.resources import lay_out
from mugdist.train import rank_choice
from mugdist.train.rank_choice import NVLINK, PCIE, Link, best_ranks, step_seconds

GIB = 2**30


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("ranks") / "set", syntax_shards=1)


def syntax(batch_size, *others):
    return small_settings("method=syg", "dim=300", f"batch_size={batch_size}", *others).replace(
        {"syntax.epochs": 100_000}
    )


def test_latency_is_paid_twice_a_step_and_once_for_each_update_of_the_relations(corpus):
    def seconds(ranks, latency):
        link = Link("", 1e11, latency)
        return step_seconds(
            corpus.vocabulary, syntax(4096, "relation_every=4"), "syntax", ranks, link
        )

    assert seconds(4, 1) - seconds(4, 0) == pytest.approx(2.25)
    assert seconds(1, 1) == seconds(1, 0)


@pytest.mark.parametrize(
    ("settings", "link", "expected"),
    [
        (syntax(16_384), NVLINK, 1),
        (syntax(2**20), NVLINK, 8),
        (syntax(2**20), PCIE, 1),
        (syntax(2**20).replace({"syntax.epochs": 1}), NVLINK, 1),
        (syntax(2**20, "sampler=all", "loss=softmax"), NVLINK, 1),
    ],
)
def test_further_gpus_are_taken_only_where_they_pay(corpus, settings, link, expected):
    assert best_ranks(corpus, settings, 8, 80 * GIB, link) == expected


@pytest.mark.parametrize(("tables_per_gpu", "expected"), [(1.3, 1), (0.5, 3), (0.01, 8)])
def test_the_table_has_to_fit(corpus, tables_per_gpu, expected):
    memory = 2 * GIB + tables_per_gpu * TableSize.of(corpus, syntax(256)).bytes
    assert best_ranks(corpus, syntax(256), 8, memory, NVLINK) == expected


@pytest.mark.parametrize(("gigabytes", "ranks"), [(48, 1), (64, 1), (75, 2)])
def test_an_h100_takes_a_table_that_it_can_hold(gigabytes, ranks):
    words, h100 = gigabytes * 10**9 // (4 * 305), 81_559 * 2**20
    assert (TableSize(words, RowLayout(300)).on_each_gpu(1) <= h100) == (ranks == 1)
    definition = load_sweep(ROOT / "tune/workstation.yaml", ["dim=300"], PARTS)
    assert lay_out([Machine(32, 4, h100)], definition, words, 8).resources.ranks == ranks


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def answer(text):
        (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{text}'\n")
        program.chmod(0o755)

    return answer


def test_the_link_is_what_the_driver_reports(nvidia_smi):
    assert rank_choice.local_link() == PCIE
    nvidia_smi("GPU 0: NVIDIA A100\n\t Link 0: <inactive>\n")
    assert rank_choice.local_link() == PCIE
    nvidia_smi("GPU 0: NVIDIA A100\n" + "".join(f"\t Link {n}: 25 GB/s\n" for n in range(12)))
    assert rank_choice.local_link().bytes_per_second == pytest.approx(200e9)


@pytest.mark.parametrize(("batch_size", "expected"), [(16_384, 1), (2**20, 8)])
def test_the_choice_and_the_warning_agree(corpus, monkeypatch, caplog, batch_size, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    monkeypatch.setattr(rank_choice, "gpu_bytes", lambda _: 80 * GIB)
    monkeypatch.setattr(rank_choice, "local_link", lambda: NVLINK)
    settings = syntax(batch_size, "device=cuda")
    with caplog.at_level(logging.INFO):
        assert rank_choice.choose_ranks(corpus, settings) == expected
        rank_choice.warn_of_needless_sharding(
            corpus, settings, mock.Mock(size=8, spans_nodes=False)
        )
    assert f"taking {expected} of 8 GPUs" in caplog.text
    assert ("fits one GPU" in caplog.text) == (expected == 1)


def test_the_command_takes_auto_and_numbers_only(dataset, tmp_path):
    command = "train", dataset.folder, "--out", tmp_path / "run", *SMALL, "--ranks"
    for bad in ("0", "two", "257"):
        assert "auto or a number from 1 to 256" in run(*command, bad, status=2).stderr
    assert "taking one rank" in run(*command, "auto").stderr
