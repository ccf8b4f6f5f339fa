"""Reading raw text without a parser, for `--parser none`. Its only triples are those of `--window`.

A word is a run of letters and digits, which single apostrophes, hyphens, full stops and underscores
may join.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mugdist.config.dialect import Dialect
from mugdist.files.conllu import NEAR, Coded, Parsed, near_pairs
from mugdist.files.passages import read_passages

_PASSAGES_PER_BLOCK = 20
_RESPELT = {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{HYPHEN}": "-", "\N{SOFT HYPHEN}": ""}
# Marks, and the joiners of Persian and Indic scripts, belong to the letter before them.
_BETWEEN_WORDS = r"[^\pL\pN\pM\x{200C}\x{200D}'._-]+|['.-]{2,}"
_ENDS_OF_A_WORD = r"^[^\pL\pN]+|[^\pL\pN\pM]+$"


def text_blocks(path: Path, dialect: Dialect) -> Iterator[str]:
    """Yield the file in blocks of whole paragraphs, one on each line."""
    passages = read_passages(path, dialect)
    while block := list(itertools.islice(passages, _PASSAGES_PER_BLOCK)):
        yield "\n".join(block)


def link_neighbours(block: str, window: int) -> Parsed:
    """Link each word to the next `window` words of its paragraph."""
    for written, meant in _RESPELT.items():
        block = block.replace(written, meant)
    # Patterns are slow, so they see only the distinct tokens between spaces.
    paragraphs = pc.ascii_split_whitespace(pa.array(block.split("\n")))
    tokens = paragraphs.flatten().dictionary_encode()
    pieces = pc.split_pattern_regex(tokens.dictionary, _BETWEEN_WORDS)
    words = Coded.of(pc.replace_substring_regex(pieces.flatten(), _ENDS_OF_A_WORD, ""))
    by_token = pa.ListArray.from_arrays(pieces.offsets, words.codes).take(tokens.indices)
    text = words._replace(codes=np.asarray(by_token.flatten()))
    paragraph = np.asarray(
        pc.list_parent_indices(paragraphs).take(pc.list_parent_indices(by_token))
    )

    is_word = text.map(bool)
    forms, (firsts, seconds) = text.codes[is_word], near_pairs(paragraph[is_word], window)
    triples = np.zeros((len(firsts), 3), forms.dtype)
    triples[:, 0], triples[:, 2] = forms[firsts], forms[seconds]
    return Parsed(words.values, [NEAR], triples, 0, forms, tokens=len(forms))
