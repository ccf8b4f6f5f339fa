"""How to read an input file, as the user states it where the content leaves doubt."""

import io
import shlex
from dataclasses import dataclass

from mugdist.errors import MugdistError, quoted

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
# The options of `prepare` that only say how a file is read. `add` takes them too.
READING_OPTIONS = (
    *("columns", "separator", "skip_lines", "encoding", "relation", "keep_iris"),
    *("parser", "window", "corpus_format", "corpus_columns", "corpus_separator"),
    *("corpus_skip_lines", "corpus_encoding", "corpus_field"),
)


@dataclass(frozen=True)
class Dialect:
    """The user's options for reading a file. A field that is None is inferred from the file."""

    columns: str | None = None  # in order, like "head,tail,-,relation", or like "head=x_name"
    separator: str | None = None  # a character, or its name
    skip_lines: int | None = None
    encoding: str | None = None
    prefix: str = "--"  # how these options begin on the command line, for messages
    may_lack_extras: bool = False  # whether the file may have only the required ones of `columns`
    relation: str | None = None  # the relation of every row, for a list of edges
    head_type: str | None = None  # the type of every head
    tail_type: str | None = None
    keep_iris: bool = False  # whether RDF's names keep their namespaces
    field: str | None = None  # the key of the text in each line of JSON

    def __post_init__(self) -> None:
        if self.separator is not None and len(self.character or "") != 1:
            raise MugdistError(
                f"{self.prefix}separator: expected one character or one of "
                f"{', '.join(SEPARATORS)}, found {quoted(self.separator)}"
            )
        if self.skip_lines is not None and self.skip_lines < 0:
            raise MugdistError(f"{self.prefix}skip-lines: must not be negative")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise MugdistError(
                f"{self.prefix}encoding: unknown encoding {quoted(str(self.encoding))}; give a "
                "name like utf-8, utf-16-le, windows-1250 or mac-roman"
            ) from None

    def option(self, name: str, value: str) -> str:
        """Spell an option for a message, as the command line or else a description takes it."""
        if self.prefix:
            return f"{self.prefix}{name} {shlex.quote(value)}"
        if name == "columns":
            items = value.replace(",", ", ").replace("=", ": ")
            value = f"{{{items}}}" if "=" in value else f"[{items}]".replace("-", "'-'")
        return f"`{name.replace('-', '_')}: {value}`"

    @property
    def column_names(self) -> list[str]:
        """Return the columns that `columns` speaks of, in either of its forms."""
        return [each.partition("=")[0].strip().lower() for each in (self.columns or "").split(",")]

    @property
    def titles(self) -> dict[str, str]:
        """Return each column's name in the header, if `columns` has that form."""
        if "=" not in (self.columns or ""):
            return {}
        # A name by itself, as in `head=x_name,relation`, is the header's too.
        titles = (each.split("=", 1)[-1].strip() for each in str(self.columns).split(","))
        return dict(zip(self.column_names, titles, strict=True))

    @property
    def character(self) -> str | None:
        """Return the separator as a character, also if the user gave its name, like "tab"."""
        return (SEPARATORS | {r"\t": "\t"}).get(self.separator or "", self.separator)


UNSTATED = Dialect()
