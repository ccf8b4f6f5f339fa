import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
import safetensors.torch
import torch
from support import (
    MUGDIST,
    PATIENCE,
    SMALL,
    assert_same_bits,
    flip_a_byte,
    folder_bytes,
    make_dataset,
    relative_error,
    run,
    small_settings,
    start,
    wait_until,
    weights,
)

from mugdist.disk.tensors import save_tensors
from mugdist.errors import MugdistError, StoppedError
from mugdist.model.saved import load_model
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.train import checkpoint
from mugdist.train.origin import Origin
from mugdist.train.run import train

ENDLESS = [*SMALL, "kg.epochs=1000000", "checkpoint_seconds=0.2"]


def trained(dataset, out, *overrides, stop_at=None):
    rounds = []

    def report(done):
        rounds.append(done)
        if done.step == stop_at:
            signal.raise_signal(signal.SIGTERM)

    train(dataset.folder, out, small_settings(*overrides), 1, report)
    return rounds


@pytest.fixture
def paused_run(dataset, tmp_path):
    with pytest.raises(StoppedError, match="at step 64"):
        trained(dataset, tmp_path / "paused", "checkpoint_seconds=0", stop_at=32)
    return tmp_path / "paused"


@pytest.mark.parametrize("method", ["kge", "syg", "static", "altern"])
def test_a_method_learns_and_saves_the_words_of_its_graphs(dataset, tmp_path, method):
    rounds = trained(dataset, tmp_path, f"method={method}")
    assert rounds[-1].loss / rounds[-1].examples < 0.8 * rounds[0].loss / rounds[0].examples
    model, manifest = load_model(tmp_path)
    graphs = manifest.settings.roles
    assert len(model.words) == dataset.vocabulary.words_of(graphs).sum()
    assert {graph for graph, _ in model.relation_names} == set(graphs)
    entries = dataset.manifest.graphs
    examples = sum(2 * entries[g].triples * manifest.settings.of(g).epochs for g in graphs)
    assert sum(done.examples for done in rounds) == examples


def test_both_back_ends_train_the_same_model(dataset, finished_run, tmp_path):
    trained(dataset, tmp_path, "backend=torch")
    assert max(map(relative_error, weights(tmp_path), weights(finished_run))) < 1e-4


@pytest.mark.parametrize(
    "overrides",
    [
        ["threads=2"],
        ["relation_schedule=linear", "backend=torch", "method=static"],
        ["syntax.subsample=1e-3", "syntax.epochs=6", "lr_schedule=linear"],
    ],
)
def test_a_resumed_run_ends_with_the_same_bits(dataset, tmp_path, overrides):
    trained(dataset, tmp_path / "unbroken", *overrides)
    with pytest.raises(StoppedError):
        trained(dataset, tmp_path / "broken", *overrides, stop_at=32)
    with pytest.raises(MugdistError, match="has not finished"):
        load_model(tmp_path / "broken")
    assert trained(dataset, tmp_path / "broken", *overrides)[0].step == 96
    assert_same_bits(tmp_path / "broken", tmp_path / "unbroken")


def test_subsampling_that_leaves_little_is_warned_of(dataset, tmp_path, caplog):
    rounds = trained(dataset, tmp_path, "method=syg", "subsample=1e-12")
    assert "syntax.subsample keeps 0.1% of the triples in each epoch, so most" in caplog.text
    assert rounds[-1].examples == 2 * len(dataset.manifest.graphs["syntax"].shards)


def test_a_finished_run_is_left_alone(dataset, finished_run):
    before = folder_bytes(finished_run)
    assert trained(dataset, finished_run, "threads=2") == []
    assert folder_bytes(finished_run) == before


def test_a_damaged_model_is_rebuilt_as_the_message_says(dataset, finished_run, tmp_path):
    copy = shutil.copytree(finished_run, tmp_path / "run")
    flip_a_byte(copy / "model/words-00000.safetensors")
    with pytest.raises(MugdistError, match=r"corrupt.*delete .*model, and the same command"):
        trained(dataset, copy)
    shutil.rmtree(copy / "model")
    assert trained(dataset, copy) == []
    assert_same_bits(copy, finished_run)


def test_a_resume_refuses_other_settings_and_other_data(dataset, language, paused_run, tmp_path):
    before = folder_bytes(paused_run)
    with pytest.raises(MugdistError, match=r"kg\.lr \(was 0\.2, now 0\.3\)"):
        trained(dataset, paused_run, "kg.lr=0.3")
    other = make_dataset(tmp_path / "other", language.kg, [language.corpus], seed=1)
    with pytest.raises(MugdistError, match="trained on another dataset"):
        trained(other, paused_run)
    assert folder_bytes(paused_run) == before


def test_a_corrupt_checkpoint_gives_way_to_the_one_before(
    dataset, finished_run, paused_run, caplog
):
    flip_a_byte(paused_run / "checkpoints/step-000000064/rows-00000.safetensors")
    assert trained(dataset, paused_run, "checkpoint_seconds=0")[0].step == 64
    assert "falling back to step-000000032" in caplog.text
    assert_same_bits(paused_run, finished_run)


def test_another_version_of_the_code_resumes_with_a_warning(dataset, paused_run, caplog):
    path = paused_run / "checkpoints/step-000000064/checkpoint.json"
    path.write_text(path.read_text().replace('"mugdist_version": "', '"mugdist_version": "0.0.'))
    trained(dataset, paused_run)
    assert "was written by mugdist 0.0." in caplog.text


def test_a_newer_releases_checkpoint_is_not_taken_for_a_damaged_one(dataset, paused_run):
    path = paused_run / "checkpoints/step-000000064/checkpoint.json"
    path.write_text(path.read_text().replace('"dim"', '"novelty": 1, "dim"'))
    with pytest.raises(MugdistError, match=r"does not know settings\.novelty; upgrade"):
        trained(dataset, paused_run)


def test_training_on_keeps_to_its_origin(dataset, finished_run, paused_run, tmp_path):
    def train_on(origin, out, *overrides):
        settings = small_settings("kg.epochs=1", *overrides)
        return train(
            dataset.folder,
            out,
            settings,
            1,
            id,
            Origin.find(checkpoint.Checkpoint.find(origin).folder),
        )

    frozen = train_on(finished_run, tmp_path / "frozen", "lr=1e-30", "bias_lr=0", "relation_lr=0")
    assert_same_bits(frozen, finished_run)
    with pytest.raises(MugdistError, match="did not begin from"):
        train_on(paused_run, tmp_path / "frozen", "lr=1e-30", "bias_lr=0", "relation_lr=0")
    with pytest.raises(MugdistError, match=r"change of dim \(was 16, now 8\)"):
        train_on(finished_run, tmp_path / "new", "dim=8")
    with pytest.raises(MugdistError, match="holds no optimiser state"):
        train_on(finished_run / "model", tmp_path / "new")


def test_only_a_runs_own_leftovers_are_removed(dataset, paused_run):
    names = [".dataset.partial-1", ".model.partial-1", "checkpoints/.step-000000096.partial-1"]
    for name in names:
        (paused_run / name).mkdir()
    trained(dataset, paused_run)
    assert [(paused_run / name).exists() for name in names] == [True, False, False]


def test_a_model_in_many_files_is_the_same_model(dataset, finished_run, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_NUMBERS_PER_MODEL_FILE", 1000)
    trained(dataset, tmp_path)
    assert len(load_model(tmp_path)[1].row_files) > 3
    assert_same_bits(tmp_path, finished_run)


def test_refusals_write_nothing(dataset, language, tmp_path):
    corrupt = make_dataset(tmp_path / "corrupt", language.kg)
    with pytest.raises(MugdistError, match=r"needs a syntactic graph.*method=kge"):
        trained(corrupt, tmp_path / "run", "method=altern")
    flip_a_byte(corrupt.folder / "kg-00000.h5")
    with pytest.raises(MugdistError, match=r"kg-00000\.h5: corrupt"):
        trained(corrupt, tmp_path / "run", "method=kge")
    with pytest.raises(MugdistError, match="is a dataset, not a run"):
        trained(dataset, corrupt.folder)
    assert not (tmp_path / "run").exists()


def update_like_plain_adam(world, report, _wants_stop):
    """With clip=0 this fails if DeepSpeed's default clipping creeps back in."""
    for clip, schedule in ((0, "constant"), (2, "linear")):
        torch.manual_seed(0)
        state, rows = {VALUES: torch.randn(5, 2, 6)}, {"kg": slice(0, 2), "syntax": slice(2, 5)}
        plain = {g: torch.nn.Parameter(state[VALUES][own].clone()) for g, own in rows.items()}
        settings = small_settings(f"relation_clip={clip}", f"relation_schedule={schedule}")
        adam, counts = torch.optim.Adam(plain.values()), {"kg": 2, "syntax": 3}
        turns = [(100, ["syntax"]), (0.1, ["syntax"]), (10, ["kg", "syntax"]), (1, ["kg"])]
        for update, (scale, graphs) in enumerate(turns):  # each resumes from the one before
            adam.zero_grad()
            with closing(
                ReplicatedRelations(world, settings, counts, state, 8 * update, 32)
            ) as ours:
                for graph in graphs:
                    plain[graph].grad = scale * torch.randn_like(plain[graph])
                    ours.gradient[rows[graph]] += plain[graph].grad / world.size
                    ours.trained.add(graph)
                ours.update()
                state = ours.state()
            torch.nn.utils.clip_grad_norm_(plain.values(), clip or float("inf"))
            share = 1 - update / 4 if schedule == "linear" else 1
            adam.param_groups[0]["lr"] = settings.relation_lr * share
            adam.step()
        report(relative_error(state[VALUES], torch.cat([*plain.values()]).detach()))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("auto", 1e-2)])
def test_long_vectors_depend_on_the_ranks_only_by_rounding(dataset, tmp_path, precision, tolerance):
    settings, found = small_settings("dim=256", f"precision={precision}"), []
    for number, ranks in enumerate((1, 1, 2)):
        train(dataset.folder, tmp_path / str(number), settings, ranks, lambda _: None)
        found.append(weights(tmp_path / str(number)))
    assert all(map(torch.equal, found[0], found[1]))
    assert max(map(relative_error, found[0], found[2])) < tolerance


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_relations_get_what_plain_adam_would_give(ranks):
    run_ranks(update_like_plain_adam, ranks, "cpu", (errors := []).append)
    assert len(errors) == 2
    assert max(errors) < 1e-6


@pytest.mark.parametrize("ranks", [1, 2])
def test_only_several_ranks_start_deepspeed_which_compiles_and_prints_nothing(
    dataset, tmp_path, ranks
):
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path / "built"), "PATH": ""}
    environment["PYTHONPROFILEIMPORTTIME"] = "1"
    out = "--out", tmp_path / "run", "--ranks", ranks
    done = run("train", dataset.folder, *out, *SMALL, env=environment)
    assert done.stdout == f"The model is in {tmp_path}/run/model\n"
    assert "examples/s" in done.stderr
    own = "for the settings that are not given", "training", "rows travel", "step", "import time"
    assert all(line.startswith(own) for line in done.stderr.splitlines())
    assert not (tmp_path / "built").exists()
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    slow = {"deepspeed.runtime.engine", "torch._dynamo.config"}
    assert imported & slow == (slow if ranks > 1 else set())
    assert not imported & {"mlflow.entities", "triton.language", "pyarrow", "duckdb"}


def test_divergence_stops_every_rank_with_one_message(dataset, tmp_path):
    arguments = [dataset.folder, "--out", tmp_path / "run", "--ranks", 2, *SMALL, "lr=1e25"]
    assert run("train", *arguments, status=1).stderr.count("training diverged") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_no_rank_outlives_the_command(dataset, tmp_path, number):
    process = start("train", dataset.folder, "--out", tmp_path, "--ranks", 2, *ENDLESS)
    try:
        wait_until(lambda: any(tmp_path.glob("checkpoints/step-*")), process)
        ranks = psutil.Process(process.pid).children()
        process.send_signal(number)
        _, log = process.communicate(timeout=PATIENCE)  # ends once every child has let go
    finally:
        process.kill()
    assert len(ranks) >= 2
    if number == signal.SIGTERM:
        assert process.returncode == 130
        newest = checkpoint.CheckpointStore(tmp_path / "checkpoints").newest().manifest
        assert f"stopped and saved at step {newest.step:,}" in log
        assert newest.ranks == 2


def test_a_terminal_gets_a_bar(dataset, tmp_path):
    screen, terminal = pty.openpty()
    command = [*MUGDIST, "train", dataset.folder, "--out", tmp_path, *SMALL]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how a terminal reports its end
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert "━━━" in shown.decode()
    assert "examples/s" in shown.decode()


def test_a_model_stands_alone(finished_run, language, tmp_path):
    copy = shutil.copytree(finished_run / "model", tmp_path / "moved")
    assert {path.suffix for path in copy.iterdir()} == {".json", ".safetensors", ".txt"}
    script = (
        "import sys; sys.modules.update(deepspeed=None, ray=None, mpi4py=None);"
        "from mugdist.cli.app import main; main()"
    )
    command = [sys.executable, "-c", script, "evaluate", copy, "--benchmarks", language.benchmarks]
    assert "PLANE test" in subprocess.check_output(command, text=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu(dataset, tmp_path):
    with pytest.raises(MugdistError, match="each rank needs its own GPU"):
        trained(dataset, tmp_path, "device=cuda")


def test_tensors_are_written_a_block_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("mugdist.disk.tensors._NUMBERS_PER_WRITE", 7)
    table = torch.randn(50, 6)
    tensors = {
        "strided": table[:, :-2],
        "column": table[:, -1],
        "none": table[:0],
        "one": table[0, 0],
    }
    save_tensors(tmp_path / "file", tensors)
    loaded = safetensors.torch.load_file(tmp_path / "file")
    assert all(torch.equal(loaded[name], tensor) for name, tensor in tensors.items())
