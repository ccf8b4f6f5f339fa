"""What the user says about an input file, where its content leaves doubt."""

import io
from dataclasses import dataclass

from mugdist.errors import MugdistError, quoted

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}


@dataclass(frozen=True)
class Dialect:
    """Whatever is None is found out from the file."""

    columns: str | None = None  # names in the file's order, like "head,tail,-,relation"
    separator: str | None = None  # a character, or its name
    skip_lines: int | None = None
    encoding: str | None = None
    prefix: str = "--"  # of these options, for messages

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

    @property
    def character(self) -> str | None:
        """The separator itself."""
        return (SEPARATORS | {r"\t": "\t"}).get(self.separator or "", self.separator)


UNSTATED = Dialect()
