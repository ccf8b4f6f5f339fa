"""A model's word vectors in the formats of other tools."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Words
from mugdist.disk.lock import sole_writer
from mugdist.disk.storage import remove_leftovers_of, staged_file
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.model import Model
from mugdist.progress import Progress

ExportFormat = Literal["word2vec", "word2vec-binary", "tsv", "npz"]

_BY_SUFFIX: dict[str, ExportFormat] = {".bin": "word2vec-binary", ".tsv": "tsv", ".npz": "npz"}
_OF_OTHER_FORMATS = (".npy", ".csv", ".json", ".kv", ".model", ".pt", ".pkl", ".h5", ".safetensors")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_MOST_BYTES_OF_NAMES = 2**32
_BYTES_PER_WRITE = 2**22
_WHITE_SPACE = re.compile(r"\s")
_log = logging.getLogger(__name__)


def export_vectors(
    model: Model, out: Path, format: ExportFormat | None, overwrite: bool
) -> list[Path]:
    if format is None and out.suffix.lower() in _OF_OTHER_FORMATS:
        formats = ", ".join(get_args(ExportFormat))
        raise MugdistError(
            f"{out}: no format goes by {out.suffix}; give --format, one of {formats}"
        )
    format = format or _BY_SUFFIX.get(out.suffix.lower(), "word2vec")
    if format not in get_args(ExportFormat):
        hint = suggestion(format, get_args(ExportFormat))
        raise MugdistError(f"no format {quoted(format)}; {hint}")
    if out.is_dir():
        raise MugdistError(f"{out}: is a folder; name the file to write")
    if out.suffix.lower() in _COMPRESSED:  # gensim would try to decompress it, and fail
        raise MugdistError(f"{out}: export does not compress; leave out {out.suffix}")
    writers = {out: _WRITERS[format]}
    if format == "tsv":
        writers[out.with_name(f"{out.stem}.words.tsv")] = _write_labels
    with sole_writer(out), ExitStack() as stack:
        if taken := [path for path in writers if path.exists() and not overwrite]:
            remedy = "choose another name, or give --overwrite"
            raise MugdistError(f"{taken[0]}: already exists; {remedy}")
        for path, write in writers.items():
            remove_leftovers_of(path)
            write(model, stack.enter_context(staged_file(path)))
    return list(writers)


def _write_text(model: Model, file: BinaryIO) -> None:
    for word, numbers in zip(_start_word2vec(model, file), _decimals(model, " "), strict=True):
        file.write(f"{word} {numbers}\n".encode())


def _write_binary(model: Model, file: BinaryIO) -> None:
    for word, vector in zip(_start_word2vec(model, file), _vectors(model), strict=True):
        file.write(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")


def _write_tsv(model: Model, file: BinaryIO) -> None:
    file.writelines(f"{numbers}\n".encode() for numbers in _decimals(model, "\t"))


def _write_labels(model: Model, file: BinaryIO) -> None:
    """Write one word per line, without a header, which the projector forbids for one column."""
    file.write(model.words.text.data)


def _write_npz(model: Model, file: BinaryIO) -> None:
    rows = np.asarray(model.rows)
    columns = {name: rows[:, at] for name, at in model.layout.columns().items()}
    # Each of these is [n_relations, 2, dim]: the relation, and then its reciprocal.
    for number, name in enumerate(model.architecture.parts):
        part = np.asarray(model.relations)[:, number]
        columns[f"relation.{name}"] = part.reshape(-1, 2, model.layout.dim)
    graphs, names = zip(*model.relation_names, strict=True)
    texts = {"words": model.words, "relation_graphs": graphs, "relation_names": names}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, each in texts.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                _write_names(member, each)
        for key, numbers in columns.items():  # these would hardly shrink, so they are only stored
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, numbers)


def _write_names(file: IO[bytes], names: Sequence[str]) -> None:
    """Write an array of text a piece at a time, since NumPy pads every name to the longest."""
    longest = max(names, key=len)
    dtype = np.dtype(f"<U{len(longest)}")
    if dtype.itemsize * len(names) > _MOST_BYTES_OF_NAMES:
        raise MugdistError(
            f"NumPy would pad {len(names):,} names to the {len(longest):,} characters of "
            f"{quoted(longest)}, which is over the limit of 4 GB; choose another --format"
        )
    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(names),)}
    np.lib.format.write_array_header_1_0(file, header)
    step = max(1, _BYTES_PER_WRITE // dtype.itemsize)
    for start in range(0, len(names), step):
        file.write(np.array(names[start : start + step], dtype).tobytes())


_WRITERS: dict[ExportFormat, Callable[[Model, BinaryIO], None]] = {
    "word2vec": _write_text,
    "word2vec-binary": _write_binary,
    "tsv": _write_tsv,
    "npz": _write_npz,
}


def _decimals(model: Model, separator: str) -> Iterator[str]:
    """Format each vector as text with nine digits, enough to restore any float32 exactly."""
    template = separator.join(["%.9g"] * model.layout.dim)
    return (template % tuple(vector.tolist()) for vector in _vectors(model))


def _vectors(model: Model) -> Iterator[NDArray[np.float32]]:
    with Progress("exporting", len(model.words), "vectors") as progress:
        for vector in np.asarray(model.vectors):
            yield vector
            progress.advance(1)


def _start_word2vec(model: Model, file: BinaryIO) -> Iterable[str]:
    """Write the word2vec header, and return the words to write after it.

    White space ends a word in that format, so it is replaced by underscores. A name that another
    word has gets more of them at its end.
    """
    words = model.words
    file.write(f"{len(words)} {model.layout.dim}\n".encode())
    has_space = np.fromiter(map(bool, map(_WHITE_SPACE.search, words)), np.bool_, len(words))
    if not len(ids := np.flatnonzero(has_space)):
        return words
    names = Words.of(_WHITE_SPACE.sub("_", word) for word in words.take(ids))
    is_repeat = names.find(iter(names)) != np.arange(len(names))
    longer: dict[int, str] = {}
    taken: set[str] = set()
    for at in np.flatnonzero(is_repeat | (words.find(names) >= 0)).tolist():
        if is_repeat[at] or names[at] in words:  # and not only in another letter case
            name = f"{names[at]}_"
            while name in words or name in names or name in taken:
                name += "_"
            taken.add(name)
            longer[at] = name
    _log.warning(
        "word2vec cannot hold white space, so %s words are renamed, like %s to %s",
        f"{len(names):,}",
        quoted(words[ids[0]]),
        quoted(longer.get(0, names[0])),
    )
    renamed = (longer.get(at, name) for at, name in enumerate(names))
    return (next(renamed) if has else word for word, has in zip(words, has_space, strict=True))
