"""The settings of `prepare`. Each is the option of the same name, which docs/data.md explains."""

import math
import os
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from mugdist.config.dialect import Dialect
from mugdist.disk.storage import Record
from mugdist.errors import MugdistError, quoted, suggestion

CorpusFormat = Literal["conllu", "text", "triples", "contexts"]

DEFAULT_PARSER, NO_PARSER = "en_core_web_sm", "none"
# The options that may be given several times.
REPEATED = ("valid", "test", "closure", "withhold", "withhold_words")

_OF_ANY_GRAPH = ("hypernym", "split", "withhold", "withhold_words")
_OF_TRIPLES = (
    *("keep_senses", "closure", "columns", "separator", "skip_lines", "encoding"),
    *("valid", "test", "relation", "keep_iris", "keep_held_out"),
)


class PrepareSettings(Record):
    min_count: int = Field(default=5, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    shard_triples: int = Field(default=2**20, ge=1, le=2**26)
    keep_case: bool = False

    hypernym: str | None = None
    keep_senses: bool = False
    keep_held_out: bool = False
    split: str | None = None
    columns: str | None = None
    separator: str | None = None
    skip_lines: int | None = None
    encoding: str | None = None
    valid: tuple[str, ...] = ()  # each is [NAME=]FILE
    test: tuple[str, ...] = ()
    relation: str | None = Field(default=None, pattern=r"^[^\t\r\n]*\S[^\t\r\n]*$")
    keep_iris: bool = False

    wordnet: str | None = None
    senses: int = Field(default=4, ge=1, le=100)
    closure: tuple[str, ...] = ()
    withhold: tuple[str, ...] = ()
    withhold_words: tuple[str, ...] = ()

    link_lemmas: bool = False
    window: int = Field(default=0, ge=0, le=20)
    parser: str | None = None
    corpus_format: CorpusFormat | None = None
    corpus_columns: str | None = None
    corpus_separator: str | None = None
    corpus_skip_lines: int | None = None
    corpus_encoding: str | None = None
    corpus_field: str | None = None

    @field_validator("hypernym", "relation")
    @classmethod
    def _spelt_as_relations_are(cls, name: str | None) -> str | None:
        return name and unicodedata.normalize("NFC", name.strip())

    @field_validator("parser")
    @classmethod
    def _none_in_any_case(cls, name: str | None) -> str | None:
        return NO_PARSER if name and name.lower() == NO_PARSER else name

    @field_validator("wordnet", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator(*REPEATED, mode="before")
    @classmethod
    def _one_or_several(cls, values: Any) -> Any:
        each = [values] if isinstance(values, str | os.PathLike) else values or ()
        return tuple(map(cls._as_text, each)) if isinstance(each, Iterable) else each

    @model_validator(mode="after")
    def _texts_make_sense(self) -> Self:
        # Each of these properties raises an error for a bad value.
        _ = self.kg_dialect, self.corpus_dialect, self.held_out_shares
        if self.corpus_field is not None and self.corpus_format not in (None, "text"):
            raise MugdistError(f"--corpus-field names raw text, and not {self.corpus_format}")
        if self.parser == NO_PARSER and not self.window:
            raise MugdistError("text without a parser has no arcs, so give a --window, like 5")
        return self

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """Build the settings, and raise `MugdistError` for an unknown option or a bad value.

        The constructor would ignore the former, and raise pydantic's error for the latter.
        """
        for name in options.keys() - cls.model_fields.keys():
            hint = suggestion(name, cls.model_fields)
            raise MugdistError(f"prepare has no option {quoted(name)}; {hint}")
        try:
            return cls(**options)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].replace("Input should", "must")
            raise MugdistError(f"{first['loc'][0]}: {cause}") from None

    @property
    def kg_dialect(self) -> Dialect:
        return Dialect(
            self.columns,
            self.separator,
            self.skip_lines,
            self.encoding,
            relation=self.relation,
            keep_iris=self.keep_iris,
        )

    @property
    def corpus_dialect(self) -> Dialect:
        return Dialect(
            self.corpus_columns,
            self.corpus_separator,
            self.corpus_skip_lines,
            self.corpus_encoding,
            prefix="--corpus-",
            field=self.corpus_field,
        )

    @property
    def held_out_shares(self) -> tuple[float, float] | None:
        """Return the fractions of the triples for validation and testing. None means no split."""
        if self.split is None:
            return None
        try:
            train, valid, test = parts = [float(part) for part in self.split.split(",")]
        except ValueError:
            parts = []
        if not (parts and all(0 <= part < math.inf for part in parts) and train > 0):
            raise MugdistError(
                "--split: expected the shares of train, valid and test, like 90,5,5; found "
                + quoted(self.split)
            )
        return valid / sum(parts), test / sum(parts)

    def require_inputs(self, has_kg: bool) -> None:
        """Raise an error if an option describes an input that is not given."""
        needing_kg = (*_OF_TRIPLES, *(() if self.wordnet else _OF_ANY_GRAPH))
        if given := [name for name in needing_kg if name in self._changed() and not has_kg]:
            twin = f"corpus_{given[0]}"
            hint = f"; the corpus takes {_flag(twin)}" if twin in type(self).model_fields else ""
            raise MugdistError(f"{_flag(given[0])} applies to --kg, which is not given{hint}")
        if "senses" in self._changed() and not self.wordnet:
            raise MugdistError("--senses applies to --wordnet, which is not given")

    def flags(self) -> list[str]:
        """Return the command-line flags that give these settings."""
        return [
            _flag(name) + ("" if each is True else f"={each}")
            for name, value in self._changed().items()
            for each in (value if name in REPEATED else [value])
        ]

    def _changed(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
