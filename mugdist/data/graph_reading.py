"""Reading one knowledge graph's files, while keeping account of what they hold."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mugdist.config.preparing import PrepareSettings
from mugdist.data.account import FIRST_TRIPLES, Account, Input, Occurrences
from mugdist.errors import MugdistError
from mugdist.files.rdf import LocalNames
from mugdist.files.triples import NamedTriple, Speller, Split, open_graph


class GraphReading:
    def __init__(self, settings: PrepareSettings, most_rows: int | None = None) -> None:
        """Begin a reading. With `most_rows`, it takes only so many from the start of each file."""
        self.false: dict[Split, list[NamedTriple]] = defaultdict(list)
        self.order: list[str] = []  # the columns of the training file, if it is a table
        self.is_cut_short = False  # whether the training file has more rows than were taken
        self._dialect = settings.kg_dialect
        self._most_rows = most_rows
        self._speller = Speller(settings.keep_senses, settings.keep_case)
        self._local_names = LocalNames()
        self._inputs: list[Input] = []
        self._left_out = Counter[str]()
        self._senses_kept = Speller(keep_senses=True, keep_case=settings.keep_case)

    def triples(self, path: Path, split: Split, with_senses: bool = False) -> Iterator[NamedTriple]:
        """Yield the file's true triples. Its false ones are added to `false`."""
        file = open_graph(path, self._dialect, split, self._local_names)
        if split == "train":
            self.order = [*file.order]
        elif not (file.has_header or self._dialect.columns):
            self._require_order_of_training(path, file.order)
        first: list[NamedTriple] = []
        for statement in itertools.islice(file.statements, self._most_rows):
            triple = self._speller.triple(statement)
            if not statement.is_true:
                self.false[split].append((triple[0], triple[1], triple[2]))
                continue
            if len(first) < FIRST_TRIPLES:
                first.append(triple)
            yield self._senses_kept.triple(statement) if with_senses else triple
        if split == "train" and not (first or self._most_rows):
            raise MugdistError(f"{path}: holds no true triple to train on")
        if split == "train":
            self.is_cut_short = next(file.statements, None) is not None
        self._inputs.append(Input.of(path.name, split, file.format, first))
        self._left_out += file.left_out

    def _require_order_of_training(self, path: Path, order: Sequence[str]) -> None:
        own, trained = (
            ",".join(name for name in each if name in ("head", "relation", "tail"))
            for each in (order, self.order)
        )
        if own and trained and own != trained:
            raise MugdistError(
                f"{path}: has no header, so its columns may be {own}, or {trained} as in the "
                "training file; add a header"
            )

    def account(self, words: Mapping[str, int], relations: Mapping[str, int]) -> Account:
        """Sum up the files read. The arguments count each name's uses in training triples."""
        by_case, by_sense = self._speller.merged()
        named = {
            "merged_by_case": [" = ".join(names[:2]) for names in by_case],
            "merged_by_sense": [" = ".join(names[:2]) for names in by_sense],
            "held_out_words": [word for word, count in words.items() if not count],
            "held_out_relations": [name for name, count in relations.items() if not count],
        }
        counts = self._left_out + Counter(false_triples=sum(map(len, self.false.values())))
        findings = {kind: Occurrences(count=count) for kind, count in counts.items()}
        findings |= {kind: Occurrences.of(names) for kind, names in named.items() if names}
        inputs = sorted(self._inputs, key=lambda each: each.role != "train")
        return Account(inputs=inputs, findings=findings)
