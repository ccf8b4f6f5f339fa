"""The words that `add` makes of unknown names, by the rules that `prepare` had for the old ones."""

import functools

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.links.candidates import UNTYPED
from mugdist.links.names import as_spelt, as_word, find_names, spell_names, split_type
from mugdist.model.model import Model

_WORDS_EXAMINED = 256  # of a type, to see how its names are spelt


class NewWords:
    """They get the ids after the model's last."""

    def __init__(self, model: Model) -> None:
        self.words: list[str] = []
        self.spellings: list[str] = []
        self.types: list[int] = []
        self._model, self._ids = model, dict[str, int]()
        self._prefixed_spellings = functools.cache(self._find_prefixed_spellings)

    def find(self, kind: int, is_stated: bool, names: list[str]) -> Ids:
        """Return the ids of names of the type `kind`. A name that is unknown becomes a word.

        The type `is_stated` by the file, or else only implied by the relation.
        """
        found = find_names(self._model, names, kind, exact=True).tolist()
        return np.array(
            [self._id(kind, is_stated, *each) for each in zip(names, found, strict=True)]
        )

    def name(self, number: int) -> str:
        old = len(self._model.words)
        return self._model.words[number] if number < old else self.words[number - old]

    def all_types(self) -> NDArray[np.int16]:
        assert self._model.types
        return np.append(self._model.types.of_word, np.array(self.types, np.int16))

    def _id(self, kind: int, is_stated: bool, name: str, old: int) -> int:
        model, (written, bare) = self._model, split_type(self._model, name)
        if written != UNTYPED and old >= 0:
            return old
        # `gene:WEE1` names a type. `GO:123` does not, even if there is a type `go`.
        if written != UNTYPED and not any(
            ":" in each for each in self._prefixed_spellings(written)
        ):
            kind, is_stated, name, old = (
                written,
                True,
                bare,
                model.ids.get(as_word(model, bare), -1),
            )
        word = as_word(model, name)
        found = old if old >= 0 else self._ids.get(word, -1)
        if model.types and self._needs_its_type(word, found, kind, is_stated):
            word = f"{model.types.names[kind]}:{word}"
            found = self._ids.get(word, -1)
        if found < 0:
            found = self._ids[word] = len(model.words) + len(self.words)
            self.words.append(word)
            self.spellings.append(spelling if (spelling := as_spelt(model, name)) != word else "")
            self.types.append(kind)
        elif found >= len(model.words) and self._type_of(found) == UNTYPED:
            self.types[found - len(model.words)] = kind
        return found

    def _needs_its_type(self, word: str, found: int, kind: int, is_stated: bool) -> bool:
        """Tell whether the word must be spelt `type:word`, to stay apart from another type's."""
        if kind == UNTYPED or ":" in word:
            return False
        if found < 0:
            return word.isdecimal() and any(map(str.isdecimal, self._prefixed_spellings(kind)))
        return self._type_of(found) not in (kind, UNTYPED) and (is_stated or word.isdecimal())

    def _type_of(self, number: int) -> int:
        model, old = self._model, len(self._model.words)
        if number >= old:
            return self.types[number - old]
        return int(model.types.of_word[number]) if model.types else UNTYPED

    def _find_prefixed_spellings(self, kind: int) -> list[str]:
        """Return how the files spelt some of the type's words that begin with its name."""
        model = self._model
        assert model.types
        ids = np.flatnonzero(model.types.of_word == kind)[:_WORDS_EXAMINED]
        has_prefix = [split_type(model, word)[0] == kind for word in model.words.take(ids)]
        return [*spell_names(model, ids[np.array(has_prefix, bool)], kind)]
