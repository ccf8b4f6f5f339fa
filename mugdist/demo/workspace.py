"""The demo's folder."""

from importlib import resources
from pathlib import Path
from typing import NamedTuple

from mugdist.demo.language import Language
from mugdist.disk.storage import staged_folder
from mugdist.errors import MugdistError

SWEEP_FILE = "sweep.yaml"

_NOTE_FILE = "SYNTHETIC.txt"
_NOTE = "Made by `mugdist demo`. Every word, sentence and label here is synthetic.\n"


class Workspace(NamedTuple):
    kg: Path
    corpus: Path
    benchmarks: Path
    dataset: Path
    sweep: Path
    model: Path

    @property
    def report(self) -> Path:
        return self.sweep.with_name("report")

    @classmethod
    def under(cls, folder: Path) -> "Workspace":
        names = ("kg", "corpus.conllu", "benchmarks", "dataset", "sweep", "model")
        return cls(*(folder / name for name in names))


def open_workspace(folder: Path, sentences: int = 20_000, has_english: bool = False) -> Workspace:
    """Generate the demo's inputs in `folder`, unless they are there, and return its paths."""
    if not (folder / _NOTE_FILE).exists():
        if folder.is_file() or any(folder.glob("*")):
            raise MugdistError(f"{folder}: holds other files; give the demo a folder of its own")
        with staged_folder(folder) as staging:
            paths, language = Workspace.under(staging), Language(has_english=has_english)
            language.write_graph(paths.kg)
            language.write_plane(paths.benchmarks / "plane")
            language.write_corpus(paths.corpus, sentences)
            language.write_ratings(paths.benchmarks)
            definition = resources.files("mugdist.demo").joinpath(SWEEP_FILE).read_bytes()
            (staging / SWEEP_FILE).write_bytes(definition)
            (staging / _NOTE_FILE).write_text(_NOTE)
    return Workspace.under(folder)
