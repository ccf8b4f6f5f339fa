import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import make_dataset, small_settings  # noqa: E402

from mugdist.demo.workspace import open_workspace  # noqa: E402
from mugdist.train.run import train  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def language(tmp_path_factory):
    """The demo's input files, with a smaller corpus."""
    return open_workspace(tmp_path_factory.mktemp("language"), sentences=3000)


@pytest.fixture(scope="session")
def dataset(language):
    """Several shards per graph, and epochs that end in a short batch."""
    return make_dataset(language.dataset, language.kg, [language.corpus], shard_triples=700)


@pytest.fixture(scope="session")
def finished_run(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(dataset.folder, out, small_settings(), 1, lambda _: None)
    return out


@pytest.fixture(scope="session")
def real_data():
    if "MUGDIST_TEST_DATA" not in os.environ:
        pytest.skip("set MUGDIST_TEST_DATA to a folder of the public data (docs/development.md)")
    return Path(os.environ["MUGDIST_TEST_DATA"])
