"""What a knowledge graph's file says, in whichever format, and how its names become words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from mugdist.files.text import normalise_word

if TYPE_CHECKING:
    import pyarrow as pa

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
NamedTriple = tuple[str, str, str]  # head, relation, tail

SENSE = re.compile(r"(?<=.)\.[nvasr]\.\d+$")


class GraphFile(NamedTuple):
    format: str  # for the summary, like "N-Triples"
    # Each has the texts `head`, `relation` and `tail`, as they are spelt in the file. It may also
    # have `head_type`, `tail_type`, `weight` and `is_true`.
    blocks: "Iterator[pa.Table]"
    left_out: Counter[str]  # the statements that are no triples, by their kind; filled by reading
    order: Sequence[str] = ()  # the columns, if it is a table
    has_header: bool = False


def spell(triple: Sequence[str], keep_senses: bool = False, keep_case: bool = False) -> NamedTriple:
    """By default, words are put in lower case, and WordNet senses such as `.n.01` are stripped."""
    head, tail = (normalise_word(name, keep_case) for name in triple[::2])
    if not keep_senses:
        head, tail = SENSE.sub("", head), SENSE.sub("", tail)
    return head, unicodedata.normalize("NFC", triple[1]), tail
