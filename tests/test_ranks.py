"""A run does not depend on its number of ranks. Every rank here is a real process."""

import functools
import itertools
import json
import os
import resource
import shutil
import signal
from contextlib import closing
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from support import WARM, relative_error, small_settings

from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.evaluate.catalogue import find_objectives, read_benchmarks
from mugdist.model.layout import RowLayout
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.table import ShardedTable
from mugdist.train import negatives
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.trainer import Trainer
from mugdist.train.validation import Scorer

STEPS = 200
# The knowledge graph's epoch is 6 batches of 272 examples and one of 64, which idles other ranks.
BASE = ["chunk=64", "kg.batch_size=272", "kg.epochs=20", "syntax.epochs=2"]
POOLS = "pools from many classes"
CASES = {
    "AttE": [],
    "RotE, independent, by degree": [
        "architecture=RotE",
        "sampler=independent",
        "distribution=degree",
    ],
    "RefE, torch, clipped": ["architecture=RefE", "backend=torch", "relation_clip=1"],
    "DistMult, adversarial, own biases": [
        "architecture=DistMult",
        "loss=adversarial",
        "biases=per_graph",
    ],
    "RotH, softmax, with dropout and penalties": [
        *("architecture=RotH", "loss=softmax", "dropout=0.1", "l2=0.01", "lr=0.05"),
    ],
    "ComplEx, all words, predicting relations": [
        *("architecture=ComplEx", "kg.loss=softmax", "kg.sampler=all", "lr=0.05"),
        *("n3=0.01", "dropout=0.1", "relation_prediction=0.5"),
    ],
    "MuRE, random heads": [
        *(
            "architecture=MuRE",
            "corrupt=both",
            "kg.sampler=independent",
            "negatives=3",
            "syntax.pool_heads=4",
        ),
    ],
    POOLS: ["pool=3", "chunk=8", "negatives=3", "syntax.distribution=degree", "corrupt=both"],
    "two chunks for three ranks": ["batch_size=100", "relation_schedule=linear"],
    "subsampled, with falling rates": ["subsample=3e-3", "syntax.epochs=9", "lr_schedule=linear"],
}


def whole(table, own):
    """Every rank's rows, put back in the order of their ids."""
    parts = table.world.each(lambda: own)
    joined = own.new_empty(table.sharding.n_rows, own.shape[1])
    for rank, part in enumerate(parts):
        joined[rank :: len(parts)] = part
    return joined


def observe(trainer, scorer):
    table, seen = trainer.table, {}
    initial = table.values.clone()
    list(trainer.train(1))
    seen["scaled row gradient"] = whole(table, table.values - initial)
    seen["squared row gradient"] = whole(table, table.accumulators)
    seen["relation gradient"] = trainer.relations.state()["syntax.exp_avg"].clone()  # a tenth of it
    seen["loss"] = torch.tensor([done.loss for done in trainer.train(STEPS)])
    seen["rows"], seen["accumulators"] = (
        whole(table, table.values),
        whole(table, table.accumulators),
    )
    seen["relations"] = trainer.relations.values.clone()
    if table.world.size > 1:  # every rank sends each row back as its own gradient
        [route] = table.plan([torch.arange(0, 40, 3).repeat(2)])()
        borrowed, lent, settle = table.borrow(route)
        assert torch.equal(settle(borrowed), table.values[lent])
    return {
        "tensors": {name: tensor.numpy() for name, tensor in seen.items()},
        "step": trainer.step,
        "classes": len(trainer._feeds["syntax"].sampler._starts) - 2,
        "held": table.world.each(lambda: len(table.values)),
        "replicas": table.world.each(lambda: trainer.relations.values.numpy().tobytes()),
        "scores": final_scores(trainer, scorer),
    }


def final_scores(trainer, scorer):
    with mock.patch.object(trainer.schedule, "total", trainer.step):
        scores = scorer.score(trainer, ["Rt"], find_objectives(["plane"]))
    return scores["completion"]["validation"]["mrr"], scores["plane"]["test"]["Rt"]["accuracy"]


@mock.patch.object(negatives, "_WORDS_PER_NEGATIVE", 4)  # or this vocabulary would be one class
def train_all_cases(language, folder, world, report, _wants_stop):
    dataset = Dataset(language.dataset)
    scorer = Scorer(dataset, read_benchmarks(language.benchmarks))
    for case in CASES if world.size <= 3 else [POOLS]:
        store, overrides = CheckpointStore(folder / case), CASES[case]
        with closing(
            Trainer(world, dataset, small_settings(*BASE, *overrides), 1, store)
        ) as trainer:
            report((case, observe(trainer, scorer)))
            trainer.save()


@pytest.fixture(scope="module")
def outcomes(language, dataset, tmp_path_factory):
    found = {}
    for ranks in (1, 2, 3, 4, 5):
        folder, reports = tmp_path_factory.mktemp("ranks"), []
        run_ranks(
            functools.partial(train_all_cases, language, folder), ranks, "cpu", reports.append
        )
        found[ranks] = dict(reports) | {"folder": folder}
    return found


def test_the_cases_include_a_short_batch_with_idle_ranks(dataset):
    assert 2 * dataset.manifest.graphs["kg"].triples % 272 == 64 == small_settings(*BASE).kg.chunk


@pytest.mark.slow
def test_one_case_draws_from_many_classes(outcomes):
    assert outcomes[1][POOLS]["classes"] >= 8


@pytest.mark.parametrize(
    ("case", "ranks"), [*itertools.product(CASES, (2, 3)), (POOLS, 4), (POOLS, 5)]
)
@pytest.mark.slow
def test_gradients_and_weights_agree_with_one_rank(outcomes, case, ranks):
    alone, shared = outcomes[1][case], outcomes[ranks][case]
    assert shared["step"] == STEPS
    for name, expected in alone["tensors"].items():
        error = relative_error(torch.tensor(shared["tensors"][name]), torch.tensor(expected))
        assert error < (3e-5 if "gradient" in name else 1e-4), name
    assert len(set(shared["replicas"])) == 1


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.slow
def test_each_rank_holds_only_its_share(outcomes, dataset, ranks):
    words = len(dataset.vocabulary)
    assert outcomes[ranks]["AttE"]["held"] == [len(range(r, words, ranks)) for r in range(ranks)]


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.slow
def test_a_sharded_table_scores_like_a_whole_one(outcomes, ranks):
    alone, shared = outcomes[1]["AttE"], outcomes[ranks]["AttE"]
    assert shared["scores"] == pytest.approx(alone["scores"], abs=0.01)


def train_through_triton(language, folder, world, report, _wants_stop):
    tables = []
    for backend in ("numba", "triton"):
        overrides = f"backend={backend}", "method=kge", "batch_size=20", "chunk=8", "pool=3"
        settings, dataset = (
            small_settings(*overrides, "relation_every=2"),
            Dataset(language.dataset),
        )
        with closing(Trainer(world, dataset, settings, 1, CheckpointStore(folder))) as trainer:
            list(trainer.train(4))
            tables.append(whole(trainer.table, trainer.table.values))
    report((trainer.backend.name, relative_error(*tables)))


def test_the_triton_kernels_train_a_sharded_table(language, tmp_path):
    found = []
    run_ranks(functools.partial(train_through_triton, language, tmp_path), 2, "cpu", found.append)
    assert found == [("triton", pytest.approx(0, abs=1e-4))]


@pytest.mark.slow
def test_a_rank_restores_from_its_own_file_alone(outcomes, tmp_path):
    start = CheckpointStore(outcomes[3]["folder"] / "AttE").path(STEPS)
    checkpoint = Checkpoint.open(shutil.copytree(start, tmp_path / "copy"))
    for other in (0, 2):
        (checkpoint.folder / f"rows-{other:05d}.safetensors").unlink()
    world = mock.Mock(rank=1, size=3, device=torch.device("cpu"))
    table = ShardedTable(world, checkpoint.manifest.words, RowLayout(16))
    table.fill(checkpoint.read)
    assert table.values.tolist() == outcomes[3]["AttE"]["tensors"]["rows"][1::3].tolist()


def read_under_a_cap(folder):
    """The file is sparse, and has 8 GiB of rows."""
    entry = {"rows": {"dtype": "F32", "shape": [2**29, 4], "data_offsets": [0, 2**33]}}
    with (folder / "rows-00000.safetensors").open("wb") as file:
        file.write((256).to_bytes(8, "little") + json.dumps(entry).encode().ljust(256))
        file.seek(2**33 - 16, os.SEEK_CUR)
        file.write(np.float32([1, 2, 3, 4]).tobytes())
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, -1))
    rows = Checkpoint(folder, mock.Mock(ranks=1)).read("rows", np.array([2**29 - 1, 5]))
    assert rows.tolist() == [[1, 2, 3, 4], [0, 0, 0, 0]]


def test_a_checkpoint_is_read_in_less_memory_than_it_has(tmp_path):
    (reader := WARM.Process(target=read_under_a_cap, args=(tmp_path,))).start()
    reader.join()
    assert reader.exitcode == 0


def finish(language, start, folder, world, report, _wants_stop):
    resume, dataset = Checkpoint.open(start), Dataset(language.dataset)
    trainer = Trainer(world, dataset, resume.manifest.settings, 1, CheckpointStore(folder), resume)
    with closing(trainer):
        list(trainer.train(trainer.schedule.total))
        report(whole(trainer.table, trainer.table.values).numpy())


@pytest.mark.slow
def test_a_checkpoint_resumes_on_any_number_of_ranks(outcomes, language, tmp_path):
    finals = []
    for before, after in [(1, 1), (2, 1), (2, 3)]:
        start = CheckpointStore(outcomes[before]["folder"] / "AttE").path(STEPS)
        work = functools.partial(finish, language, start, tmp_path / str(before))
        run_ranks(work, after, "cpu", lambda rows: finals.append(torch.tensor(rows)))
    assert [relative_error(rows, finals[0]) < 1e-4 for rows in finals] == [True] * 3


def fail_on_last_rank(how, world, _report, _wants_stop):
    if world.rank == world.size - 1:
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        kinds = {"refusal": MugdistError, "bug": ZeroDivisionError, "full": torch.OutOfMemoryError}
        raise kinds[how]("the cause")
    world.sum(torch.zeros(1))


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("killed", MugdistError, "rank 1 was killed by SIGKILL"),
        ("refusal", MugdistError, "^the cause$"),
        ("full", MugdistError, "rank 1 ran out of memory"),
        ("bug", RuntimeError, "ZeroDivisionError: the cause"),
    ],
)
def test_one_rank_failing_ends_all_with_its_cause(how, kind, message):
    with pytest.raises(kind, match=message):
        run_ranks(functools.partial(fail_on_last_rank, how), 2, "cpu", print)
