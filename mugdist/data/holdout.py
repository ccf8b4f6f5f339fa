"""Keeping triples out of training: `--split`, and the answers of benchmarks under `--withhold`."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.data import engine
from mugdist.data.engine import Database
from mugdist.data.english import singulars
from mugdist.files.pairs import read_first_words, read_word_pairs
from mugdist.files.text import normalise_word
from mugdist.files.triples import SENSE, Split

Keys = NDArray[np.uint64]

# Of the pairs that a word or a relation is in, the one with the largest key stays in training.
_FREE_PAIRS = """
    with ends as (select head as word, pair from triples union all select tail, pair from triples),
         kept as (select max(pair) as pair from ends group by word
                  union all select max(pair) from triples group by relation)
    select pair from triples anti join kept using (pair) order by pair
"""
_log = logging.getLogger(__name__)


def held_out_pairs(database: Database, shares: tuple[float, float]) -> dict[Split, Keys]:
    """Choose the pairs of `triples` for valid and test, and return their keys, sorted.

    `shares` are the two fractions. All triples between two words have one random key and go to the
    same split, so that training holds no held-out triple in reverse. Every word and relation keeps
    a training triple, so that each can be learnt.
    """
    total = engine.count(database, "select count(*) from triples")
    valid, test = (round(share * total) for share in shares)
    parts = [np.empty(0, np.uint64)]
    for batch in engine.stream(database, _FREE_PAIRS):
        parts.append(np.asarray(batch["pair"]))
        if sum(map(len, parts)) >= valid + test:
            break
    keys = np.concatenate(parts)[: valid + test]
    if len(keys) < valid + test:
        _log.warning(
            "--split asks to hold out %s triples, but only %s can go while every word and "
            "relation keeps one for training",
            f"{valid + test:,}",
            f"{len(keys):,}",
        )
        valid = round(len(keys) * valid / (valid + test))
    cut = keys.searchsorted(keys[valid - 1], "right") if valid else 0
    return {"valid": keys[:cut].copy(), "test": keys[cut:].copy()}


class Withheld:
    """The pairs and words that no knowledge graph may have, in any case, sense or direction."""

    def __init__(self, pair_files: Sequence[Path], word_files: Sequence[Path]) -> None:
        self._files = [*pair_files, *word_files]
        self._idle = {*range(len(self._files))}
        self._rows: set[tuple[int, str, str | None]] = set()  # file, word, and any other word
        for number, path in enumerate(pair_files):
            for pair in read_word_pairs(path):
                # "red car, vehicle" is answered by an edge between the last words.
                for words in (pair, [text.split()[-1] for text in pair]):
                    for first, second in itertools.product(*map(_forms, words)):
                        self._rows |= {(number, first, second), (number, second, first)}
        for number, path in enumerate(word_files, len(pair_files)):
            self._rows |= {(number, f, None) for w in read_first_words(path) for f in _forms(w)}

    def __bool__(self) -> bool:
        return bool(self._rows)

    @property
    def forms(self) -> list[str]:
        """Return the words, in lower case, without senses, and with spaces for underscores."""
        return sorted({word for _, word, _ in self._rows})

    @property
    def pairs(self) -> set[tuple[str, str | None]]:
        """Return the pairs of `forms`, both ways round. A word withheld altogether has None."""
        return {(word, other) for _, word, other in self._rows}

    def bind(self, database: Database, entities: NDArray[np.int64], forms: list[str]) -> None:
        """Make the table `withheld`, given the entities that have one of the `forms`, and which."""
        database.execute("""create table forms (entity integer, form text);
                            create table listed (file integer, word text, other text)""")
        engine.insert(database, "forms", entity=entities, form=forms)
        files, words, others = map(list, zip(*self._rows, strict=True))
        engine.insert(database, "listed", file=files, word=words, other=others)
        database.execute("""
            create table withheld as select file, a.entity as word, b.entity as other
            from listed join forms a on a.form = word left join forms b on b.form = other
            where listed.other is null or b.entity is not null""")

    def remove_from(self, database: Database, table: str) -> int:
        """Delete the withheld triples, and return how many there were."""
        removed = 0
        conditions = ["(word, other) = (head, tail)"]
        conditions += [f"other is null and word = {side}" for side in ("head", "tail")]
        for condition in conditions:
            query = f"select distinct file from withheld semi join {table} on {condition}"
            self._idle -= {file for (file,) in database.execute(query).fetchall()}
        for condition in conditions:
            query = f"delete from {table} where exists (from withheld where {condition})"
            removed += engine.count(database, query)
        return removed

    def warn_of_idle_files(self) -> None:
        for number in sorted(self._idle):
            _log.warning(
                "%s: withholds nothing, since no triple has its words; a list needs one word on "
                "each line, and a table a header like word1, word2",
                self._files[number],
            )


def _forms(word: str) -> list[str]:
    """Return the word and its singulars, since an edge of "dog" also answers for "dogs"."""
    plain = SENSE.sub("", normalise_word(word)).replace("_", " ")
    return [plain, *singulars(plain)]
