"""The words of a benchmark's file, whatever else its rows hold."""

import re
from collections.abc import Sequence
from pathlib import Path

from mugdist.files.columns import read_table
from mugdist.files.schema import Column, Schema, is_number
from mugdist.files.text import normalise_word

_PART_OF_SPEECH = re.compile(r"(?<=.)-[nvjar]$")  # as in MEN's `sun-n`
_MOST_OTHER_COLUMNS = 20


def _is_word(text: str) -> bool:
    return not is_number(text)


_FIRST = Column("word1", "w1 worda term1 firstword premise hyponym", _is_word, published="hypo")
_SECOND = Column(
    "word2", "w2 wordb term2 secondword conclusion hypernym", _is_word, published="hyper"
)
_PAIRS = Schema(
    "pairs",
    (_FIRST, _SECOND),
    orders=(*("word1,word2" + ",-" * n for n in range(_MOST_OTHER_COLUMNS)), "-,word1,word2"),
    names_for_a_header=2,
    is_ragged=True,
)
_WORDS = Schema(
    "words",
    (_FIRST, _SECOND._replace(is_optional=True, fits=None)),
    orders=tuple("word1" + ",-" * n for n in range(_MOST_OTHER_COLUMNS)),
    names_for_a_header=2,
    is_ragged=True,
)


def read_word_pairs(path: Path) -> list[tuple[str, str]]:
    """Return the two words or phrases of each row."""
    texts = [normalise_word(text) for _, fields in read_table(path, _PAIRS) for text in fields]
    words = without_tags(texts)
    return list(zip(words[::2], words[1::2], strict=True))


def read_first_words(path: Path) -> list[str]:
    """Return the words of a list, or the first word of each pair in a table."""
    return without_tags([normalise_word(fields[0]) for _, fields in read_table(path, _WORDS)])


def without_tags(words: Sequence[str]) -> list[str]:
    """Strip the part-of-speech tags, if every word has one."""
    has_tags = all(map(_PART_OF_SPEECH.search, words))
    return [word[:-2] if has_tags else word for word in words]
