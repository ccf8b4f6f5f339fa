"""Reading raw text without a parser, for `--parser none`. Its only triples are those of `--window`.

A word is what stands between spaces or dashes, without the punctuation and symbols at its ends.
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
_DASHES = "\N{EM DASH}", "\N{EN DASH}", "--"
_ENDS_OF_A_WORD = r"^[^\pL\pN]+|[^\pL\pN\pM]+$"  # a mark belongs to the letter before it


def text_blocks(path: Path, dialect: Dialect) -> Iterator[str]:
    """Yield the file in blocks of whole paragraphs, one on each line."""
    passages = read_passages(path, dialect)
    while block := list(itertools.islice(passages, _PASSAGES_PER_BLOCK)):
        yield "\n".join(block)


def link_neighbours(block: str, window: int) -> Parsed:
    """Link each word to the next `window` words of its paragraph."""
    for dash in _DASHES:
        block = block.replace(dash, " ")
    paragraphs = pc.ascii_split_whitespace(pa.array(block.split("\n")))
    tokens = paragraphs.flatten().dictionary_encode()
    words = Coded.of(pc.replace_substring_regex(tokens.dictionary, _ENDS_OF_A_WORD, ""))
    kept = np.flatnonzero(words.map(bool)[tokens.indices])
    forms = words.codes[tokens.indices][kept]
    firsts, seconds = near_pairs(np.asarray(pc.list_parent_indices(paragraphs))[kept], window)
    triples = np.zeros((len(firsts), 3), forms.dtype)
    triples[:, 0], triples[:, 2] = forms[firsts], forms[seconds]
    return Parsed(words.values, [NEAR], triples, 0, forms, tokens=len(forms))
