"""Matching the text that a user types to a model's words."""

import difflib
import itertools
from collections.abc import Iterable, Sequence

from mugdist.errors import MugdistError, UnknownWordError, quoted
from mugdist.files.text import Phrase, normalise_word
from mugdist.model.model import Model

# Only the most frequent words are searched for suggestions, so that an error comes quickly.
_WORDS_SEARCHED = 200_000
_MOST_WORDS_EXPLAINED = 5
_NEAR_SPELLINGS = 3


def can_resolve(model: Model, text: str) -> bool:
    return len(phrase := _split(model, text)) in (1, 2) and model.knows(phrase)


def resolve(model: Model, texts: Sequence[str]) -> list[Phrase]:
    """Return each text as one or two of the model's words. Raise if that is not possible."""
    phrases = [_split(model, text) for text in texts]
    for text, phrase in zip(texts, phrases, strict=True):
        if len(phrase) not in (1, 2):
            raise MugdistError(f"expected a word or a phrase of two, found {quoted(text)}")
    require_known(model, itertools.chain.from_iterable(phrases))
    return phrases


def require_known(model: Model, words: Iterable[str]) -> None:
    if unknown := list(dict.fromkeys(word for word in words if word not in model.ids)):
        raise unknown_words(model, unknown)


def _split(model: Model, text: str) -> Phrase:
    """Split a text into words. A name with spaces stays one word if the model has it."""
    if not isinstance(text, str):
        raise TypeError(f"expected a word or a phrase as str, found {text!r}")
    if (whole := spelling_of(model, text)) in model.ids:
        return (whole,)
    parts = text.split()
    if len(parts) > 2 and (joined := spelling_of(model, "_".join(parts))) in model.ids:
        return (joined,)
    return tuple(spelling_of(model, part) for part in parts)


def spelling_of(model: Model, word: str) -> str:
    """Return the word as it is written, unless the model has only another form of it."""
    written, lower = normalise_word(word, keep_case=True), normalise_word(word)
    # The word2vec export writes spaces as underscores, so try to undo that.
    spaced = (form.replace("_", " ") for form in (written, lower))
    return next((form for form in (written, lower, *spaced) if form in model.ids), written)


def unknown_words(model: Model, words: list[str]) -> UnknownWordError:
    explained = words[:_MOST_WORDS_EXPLAINED]
    near = {word: _near_spellings(model, word) for word in explained}
    parts = [
        quoted(word) + (f" (did you mean {' or '.join(map(quoted, each))}?)" if each else "")
        for word, each in near.items()
    ]
    more = f" and {len(words) - len(explained):,} more" if words != explained else ""
    return UnknownWordError(f"the model does not know {', '.join(parts)}{more}", words, near)


def _near_spellings(model: Model, word: str) -> list[str]:
    wanted, candidates = normalise_word(word), model.words[:_WORDS_SEARCHED]
    senses = (known for known in candidates if known.lower().startswith(f"{wanted}."))
    return list(itertools.islice(senses, _NEAR_SPELLINGS)) or difflib.get_close_matches(
        wanted, candidates, _NEAR_SPELLINGS, cutoff=0.7
    )
