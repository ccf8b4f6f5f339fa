"""`fetch`, against mirrors on loopback. Nothing here asks the published addresses."""

import hashlib
from collections import defaultdict

import pytest
from mirror import build_mirror, serving
from support import folder_bytes, items_in, run

from mugdist import MugdistError
from mugdist.commands.jobs import Sources
from mugdist.data.parses import find_parser
from mugdist.fetch import run as fetching
from mugdist.fetch.catalogue import read_catalogue

TRAIN, VALID, TEST = (f"wn18rr/{split}.txt" for split in ("train", "valid", "test"))


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(fetching, "_FIRST_PAUSE", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    """A mirror whose files hold their own names, with their checksums. The parser is installed."""
    monkeypatch.setattr(fetching, "is_installed", lambda _: True)
    lines = []
    for entry in read_catalogue():
        if not entry.is_parser:
            (path := tmp_path / "mirror" / entry.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(entry.name)
            lines.append(f"{hashlib.sha256(entry.name.encode()).hexdigest()} *./{entry.name}\r\n")
    (tmp_path / "sums").write_text("".join(lines))
    return lambda source, **options: fetching.fetch(
        tmp_path / "data", str(source), tmp_path / "sums", **options
    )


def test_the_published_files_pass_their_checksums(real_data, pipeline, tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "is_installed", lambda _: False)
    (tmp_path / "sums").write_text(build_mirror(tmp_path / "mirror", real_data, pipeline, "a b"))
    data = tmp_path / "data"
    with serving(tmp_path / "mirror") as server:
        with pytest.raises(MugdistError, match=r"(?s)3 of 39 files.*another SHA-256.*text8\.zip"):
            fetching.fetch(data, server.url, retries=0)
        assert len(fetching.fetch(data, server.url, tmp_path / "sums").new) == 3
        asked = server.requests.total()
        again = run("fetch", data, "--mirror", server.url, "--checksums", tmp_path / "sums")
        assert "0 files fetched, and 38 already there" in again.stdout
        assert server.requests.total() == asked
    assert Sources(data, [], []).find() == ([str(data / "wn18rr")], [data / "text8.zip"])
    added = ["similarity", "entailment/hypernymysuite", "entailment/hyperlex/hyperlex-all.txt"]
    published = defaultdict(dict)
    for name in ("benchmarks", *added):
        for benchmark, sets in items_in(real_data / name).items():
            published[benchmark] |= sets
    fetched = items_in(data / "benchmarks")
    for sets in (fetched, published):
        sets["plane"] = {part: labelled.splits for part, labelled in sets["plane"].items()}
    assert fetched == published
    assert (data / "en_core_web_sm/config.cfg").exists()
    assert find_parser(None, [data / "text8.zip"]) in ("en_core_web_sm", f"{data}/en_core_web_sm")


def test_passing_faults_are_retried(made_up, tmp_path):
    with serving(tmp_path / "mirror") as server:
        server.faults = {TRAIN: [503, "cut short", "a login page"], VALID: [429]}
        made_up(server.url + "/")
    assert [server.requests[name] for name in (TRAIN, VALID, TEST)] == [4, 2, 1]
    assert folder_bytes(tmp_path / "data") == folder_bytes(tmp_path / "mirror")
    assert (tmp_path / "data" / TRAIN).stat().st_mode == (tmp_path / "sums").stat().st_mode


def test_lasting_faults_are_listed_and_leave_no_file(made_up, tmp_path):
    (tmp_path / "data/wn18rr").mkdir(parents=True)
    (tmp_path / "data" / TEST).write_text("my own")
    with serving(tmp_path / "mirror") as server, pytest.raises(MugdistError) as caught:  # noqa: PT012
        server.faults = {TRAIN: [404] * 9, VALID: ["cut short"] * 9}
        made_up(server.url, retries=1)
    assert (server.requests[TRAIN], server.requests[VALID]) == (1, 2)
    for part in ("3 of 38 files", "answers 404", "broke off", "was left alone"):
        assert part in str(caught.value)
    assert folder_bytes(tmp_path / "data/wn18rr") == {"test.txt": b"my own"}
    assert (tmp_path / "data/text8.zip").exists()


def test_offline_it_says_which_file_to_put_where(tmp_path):
    with serving(tmp_path) as server:
        pass
    failed = run("fetch", "data", "--mirror", server.url, "--retries", 1, cwd=tmp_path, status=1)
    assert failed.stderr.count("trying again") == 1
    assert "127.0.0.1 cannot be reached" in failed.stderr
    assert f"  data/text8.zip\n    from {server.url}/text8.zip\n" in failed.stderr
    assert folder_bytes(tmp_path) == {}


def test_a_folder_serves_as_a_mirror(made_up, tmp_path):
    (tmp_path / "mirror" / TRAIN).rename(tmp_path / "aside")
    with pytest.raises(MugdistError, match="the mirror lacks it"):
        made_up(tmp_path / "mirror")
    (tmp_path / "aside").rename(tmp_path / "data" / TRAIN)
    assert made_up(tmp_path / "mirror").new == []
    with pytest.raises(MugdistError, match="a mirror is a folder, or an address"):
        made_up(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("line", "message"),
    [("abc text8.zip", "sums:2: expected a SHA-256"), ("0" * 64 + " text8", "did you mean 'text8")],
)
def test_bad_checksums_are_named(tmp_path, line, message):
    (tmp_path / "sums").write_text(f"# mine\n{line}\n")
    with pytest.raises(MugdistError, match=message):
        read_catalogue(None, tmp_path / "sums")
