"""What one node makes, another finds at once, though it has just seen it missing."""

import shutil
from types import SimpleNamespace

import pytest
from nfs import Nfs, on_another_node, on_two_nodes

from mugdist.cluster.team import Team
from mugdist.commands.jobs import is_prepared
from mugdist.data.dataset import Dataset, PrepareSettings
from mugdist.data.prepare import prepare
from mugdist.disk.lock import Lock
from mugdist.disk.storage import exists_now
from mugdist.parallel import launched
from mugdist.train import checkpoint
from mugdist.train.checkpoint import Checkpoint, CheckpointStore


@pytest.fixture
def shared(tmp_path, monkeypatch):
    (folder := tmp_path / "shared").mkdir()
    Nfs().mount(folder, monkeypatch)
    return folder


def test_a_file_below_a_folder_that_was_missing(shared):
    path = shared / "runs/a/file"
    assert not exists_now(path)
    on_another_node(lambda: (path.parent.mkdir(parents=True), path.touch()))
    assert not path.exists()
    assert exists_now(path)


@pytest.mark.parametrize("look", [is_prepared, Dataset])
def test_a_dataset(shared, dataset, look):
    folder = shared / "runs/dataset"
    assert not is_prepared(folder)
    on_another_node(lambda: shutil.copytree(dataset.folder, folder))
    assert look(folder)


def test_a_lock(shared):
    lock = Lock(shared / "runs/dataset", beside=True)
    assert not lock.is_held()
    holding = lock.held()
    on_another_node(holding.__enter__)
    assert lock.is_held()
    on_another_node(lambda: holding.__exit__(None, None, None))


def test_where_ranks_meet(shared):
    note = shared / "note"
    assert not note.exists()
    on_another_node(lambda: note.write_text('["10.7.0.11", 99]'))
    assert launched._await_endpoint([note]) == ("10.7.0.11", 99)


def test_checkpoints_are_saved_together_and_found(shared, finished_run, monkeypatch):
    saved, store = Checkpoint.find(finished_run), CheckpointStore(shared / "run/checkpoints")
    # safetensors would open the file out of the model's sight.
    monkeypatch.setattr(checkpoint, "save_tensors", lambda path, _: path.write_bytes(b"rows"))

    def save(team):
        team.patient = team
        team.each(store.newest)
        store.save(saved.manifest, SimpleNamespace(world=team, tensors={}), {})

    assert store.newest() is None
    on_two_nodes(save)
    assert len(store.newest().manifest.files) == 3


def test_two_nodes_parse_and_prepare_into_new_folders(shared, tmp_path, language, pipeline):
    texts = [tmp_path / f"{animal}.txt" for animal in ("dog", "cat")]
    for path in texts:
        path.write_text(f"The brown {path.stem} chased a red car. A small child watched it.\n" * 9)
    settings = PrepareSettings(parser=str(pipeline), shard_triples=700)

    def prepare_in(folder, team):
        # Each node parses one text, and reads the other's parse.
        return prepare(language.kg, texts, folder / "runs/dataset", settings, team).fingerprint

    together = on_two_nodes(lambda team: prepare_in(shared, team))
    assert together == [prepare_in(tmp_path, Team())] * 2
