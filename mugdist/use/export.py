"""A model's word vectors in the formats of other tools."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO, Literal, get_args

import numpy as np

from mugdist.disk.lock import sole_writer
from mugdist.disk.storage import remove_leftovers_of, staged_file
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.model import Model

ExportFormat = Literal["word2vec", "word2vec-binary", "tsv", "npz"]

_BY_SUFFIX: dict[str, ExportFormat] = {".bin": "word2vec-binary", ".tsv": "tsv", ".npz": "npz"}
_OF_OTHER_FORMATS = (".npy", ".csv", ".json", ".kv", ".model", ".pt", ".pkl", ".h5", ".safetensors")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_MOST_BYTES_OF_NAMES = 2**32
_BYTES_PER_WRITE = 2**22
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
    vectors = np.asarray(model.vectors)
    for word, vector in zip(_start_word2vec(model, file), vectors, strict=True):
        file.write(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")


def _write_tsv(model: Model, file: BinaryIO) -> None:
    file.writelines(f"{numbers}\n".encode() for numbers in _decimals(model, "\t"))


def _write_labels(model: Model, file: BinaryIO) -> None:
    """Write one word per line, without a header, which the projector forbids for one column."""
    file.writelines(f"{word}\n".encode() for word in model.words)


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
    vectors = np.asarray(model.vectors)
    template = separator.join(["%.9g"] * vectors.shape[1])
    return (template % tuple(vector.tolist()) for vector in vectors)


def _start_word2vec(model: Model, file: BinaryIO) -> list[str]:
    """Write the word2vec header, and return the words to write after it.

    White space ends a word in that format, so it is replaced by underscores.
    """
    count, dim = model.vectors.shape
    file.write(f"{count} {dim}\n".encode())
    taken, renamed = set(model.words), {}
    for word in filter(re.compile(r"\s").search, model.words):
        name = re.sub(r"\s", "_", word)
        while name in taken:
            name += "_"
        taken.add(name)
        renamed[word] = name
    if renamed:
        word, name = next(iter(renamed.items()))
        _log.warning(
            "word2vec cannot hold white space, so %s words are renamed, like %s to %s",
            f"{len(renamed):,}",
            quoted(word),
            quoted(name),
        )
    return [renamed.get(word, word) for word in model.words]
