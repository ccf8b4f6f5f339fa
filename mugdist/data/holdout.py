"""Keeping triples out of training: `--split`, and the answers of benchmarks under `--withhold`."""

import hashlib
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mugdist.data.english import singulars
from mugdist.files.pairs import read_first_words, read_word_pairs
from mugdist.files.text import normalise_word
from mugdist.files.triples import SENSE, SPLITS, NamedTriple, Split

_log = logging.getLogger(__name__)


def split_graph(
    triples: Iterable[NamedTriple], shares: tuple[float, float], seed: int
) -> dict[Split, list[NamedTriple]]:
    """Split the triples into train, valid and test, whatever order they come in.

    `shares` are the fractions for valid and test. All triples between two words go to the same
    split, so that training holds no held-out triple in reverse. Every word and relation keeps a
    training triple, so that each can be learnt.
    """
    groups = defaultdict(list)
    for triple in sorted(triples):
        groups[min(triple[::2]), max(triple[::2])].append(triple)
    left = _uses(triple for group in groups.values() for triple in group)
    total = sum(map(len, groups.values()))
    wanted = dict(zip(SPLITS[1:], (round(share * total) for share in shares), strict=True))
    splits: dict[Split, list[NamedTriple]] = {split: [] for split in SPLITS}
    for pair in sorted(groups, key=lambda pair: shuffle_key(seed, pair)):
        short = [split for split, size in wanted.items() if len(splits[split]) < size]
        uses = _uses(groups[pair]) if short else Counter()
        if short and all(left[name] > count for name, count in uses.items()):
            left.subtract(uses)
            splits[min(short, key=lambda s: len(splits[s]) / wanted[s])] += groups[pair]
        else:
            splits["train"] += groups[pair]
    if (held := total - len(splits["train"])) < sum(wanted.values()):
        _log.warning(
            "--split asks to hold out %s triples, but only %s can go while every word and "
            "relation keeps one for training",
            f"{sum(wanted.values()):,}",
            f"{held:,}",
        )
    return splits


def split_false(
    triples: Iterable[NamedTriple], shares: tuple[float, float], seed: int
) -> dict[Split, list[NamedTriple]]:
    """Divide false triples between valid and test, since training has no use for them."""
    shuffled = sorted({*triples}, key=lambda triple: (shuffle_key(seed, triple[::2]), triple))
    if not sum(shares):
        return {"train": shuffled}
    cut = round(len(shuffled) * shares[0] / sum(shares))
    return {"valid": shuffled[:cut], "test": shuffled[cut:]}


def _uses(triples: Iterable[NamedTriple]) -> Counter[tuple[bool, str]]:
    """Count how often each word and relation occurs. The keys are (is a relation, name)."""
    return Counter((at == 1, name) for triple in triples for at, name in enumerate(triple))


def shuffle_key(seed: int | str, pair: tuple[str, str]) -> bytes:
    """Return a sort key that shuffles pairs, and depends only on the seed and the two words."""
    return hashlib.sha256("\t".join((str(seed), *pair)).encode()).digest()


class Withheld:
    """The pairs and words that no knowledge graph may have, in any case, sense or direction."""

    def __init__(self, pair_files: Sequence[Path], word_files: Sequence[Path]) -> None:
        # Each key is a word or a pair of words, with the files that name it.
        self._files: dict[str | frozenset[str], set[Path]] = {}
        self._matches = Counter(dict.fromkeys([*pair_files, *word_files], 0))
        for path in pair_files:
            for pair in read_word_pairs(path):
                # "red car, vehicle" is answered by an edge between the last words.
                for words in (pair, [text.split()[-1] for text in pair]):
                    for forms in itertools.product(*map(_forms, words)):
                        self._files.setdefault(frozenset(forms), set()).add(path)
        for path in word_files:
            for word in read_first_words(path):
                for form in _forms(word):
                    self._files.setdefault(form, set()).add(path)

    def __bool__(self) -> bool:
        return bool(self._files)

    def covers(self, triple: NamedTriple) -> bool:
        head, tail = _plain(triple[0]), _plain(triple[2])
        keys = [key for key in (head, tail, frozenset((head, tail))) if key in self._files]
        for key in keys:
            self._matches.update(self._files[key])
        return bool(keys)

    def warn_of_idle_files(self) -> None:
        for path in (path for path, count in self._matches.items() if not count):
            _log.warning(
                "%s: withholds nothing, since no triple has its words; a list needs one word on "
                "each line, and a table a header like word1, word2",
                path,
            )


def _forms(word: str) -> list[str]:
    """Return the word and its singulars, since an edge of "dog" also answers for "dogs"."""
    plain = _plain(word)
    return [plain, *singulars(plain)]


def _plain(word: str) -> str:
    return SENSE.sub("", normalise_word(word)).replace("_", " ")
