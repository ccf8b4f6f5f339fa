"""What `prepare` understood of a graph's files, kept in the dataset and shown in its summary."""

from collections.abc import Iterable, Sequence

from mugdist.files.triples import NamedTriple
from mugdist.storage import Record

FIRST_TRIPLES = 2

_EXAMPLES = 3
_LONGEST_NAME = 60


class Input(Record):
    file: str
    role: str  # train, valid, test or corpus
    format: str
    first_triples: list[NamedTriple]

    @classmethod
    def of(cls, file: str, role: str, format: str, triples: Iterable[NamedTriple]) -> "Input":
        first = [(_short(head), _short(name), _short(tail)) for head, name, tail in triples]
        return cls(file=file, role=role, format=format, first_triples=first)


class Occurrences(Record):
    count: int
    examples: list[str] = []

    @classmethod
    def of(cls, names: Sequence[str]) -> "Occurrences":
        return cls(count=len(names), examples=[*map(_short, names[:_EXAMPLES])])


class Account(Record):
    inputs: list[Input] = []
    findings: dict[str, Occurrences] = {}  # by kind, such as "literals"; docs/formats.md lists them


def corpus_account(inputs: list[Input], masked_sentences: int) -> Account:
    findings = {"masked_sentences": Occurrences(count=masked_sentences)} if masked_sentences else {}
    return Account(inputs=inputs, findings=findings)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."
