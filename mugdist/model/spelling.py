"""Matching the text that a user types to a model's words."""

import difflib
import functools
import itertools
import string
from collections.abc import Iterable, Sequence

import numpy as np

from mugdist.data.words import Ids, Words
from mugdist.errors import MugdistError, UnknownWordError, quoted
from mugdist.files.text import Phrase, normalise_word
from mugdist.model.model import ROOT, Model

# A rarer word is suggested only if it is one edit away, so that an error comes quickly.
_WORDS_SEARCHED = 200_000
_WORDS_COMPARED = 2_000
_LONGEST_EDITED = 200
_MOST_WORDS_EXPLAINED = 5
_NEAR_SPELLINGS = 3


def can_resolve(model: Model, text: str) -> bool:
    return len(phrase := _split(model, text)) in (1, 2) and model.knows(phrase)


def find_phrases(model: Model, texts: Sequence[str]) -> Ids:
    """Return each text as a phrase by id, int64[n, 2]. The root is -1 if `resolve` would raise."""
    for wrong in (text for text in texts if not isinstance(text, str)):
        raise TypeError(f"expected a word or a phrase as str, found {wrong!r}")
    phrases = np.full((len(texts), 2), -1)
    phrases[:, ROOT] = model.words.find(texts)
    # Nearly all texts are a word in one of these forms, which are looked up together.
    for form in (functools.partial(normalise_word, keep_case=True), normalise_word):
        if missing := np.flatnonzero(phrases[:, ROOT] < 0).tolist():
            phrases[missing, ROOT] = model.words.find(form(texts[at]) for at in missing)
    for at in np.flatnonzero(phrases[:, ROOT] < 0).tolist():
        if len(phrase := _split(model, texts[at])) in (1, 2) and model.knows(phrase):
            phrases[at] = model.phrase_ids(phrase)
    return phrases


def resolve(model: Model, texts: Sequence[str]) -> Ids:
    """Return each text as one or two of the model's words, by id. Raise if that is not possible."""
    phrases, words = find_phrases(model, texts), list[str]()
    for at in np.flatnonzero(phrases[:, ROOT] < 0).tolist():
        if len(phrase := _split(model, texts[at])) not in (1, 2):
            raise MugdistError(f"expected a word or a phrase of two, found {quoted(texts[at])}")
        words += phrase
    require_known(model, words)
    return phrases


def require_known(model: Model, words: Iterable[str]) -> None:
    if unknown := list(dict.fromkeys(word for word in words if word not in model.ids)):
        raise unknown_words(model, unknown)


def _split(model: Model, text: str) -> Phrase:
    """Split a text into words. A name with spaces stays one word if the model has it."""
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
    near = {
        word: _with_a_type(model, word) or _near_spellings(model.words, word) for word in explained
    }
    parts = [
        quoted(word) + (f" (did you mean {' or '.join(map(quoted, each))}?)" if each else "")
        for word, each in near.items()
    ]
    more = f" and {len(words) - len(explained):,} more" if words != explained else ""
    return UnknownWordError(f"the model does not know {', '.join(parts)}{more}", words, near)


def _with_a_type(model: Model, word: str) -> list[str]:
    """Return the words like `cook:1` that `prepare` has made of a name with several types."""
    forms = (
        spelling_of(model, f"{name}:{word}") for name in (model.types.names if model.types else ())
    )
    return [form for form in forms if form in model.ids][:_NEAR_SPELLINGS]


def _near_spellings(words: Words, word: str) -> list[str]:
    wanted, frequent = normalise_word(word), next(words.blocks(_WORDS_SEARCHED), words)
    senses = (known for known in frequent if known.lower().startswith(f"{wanted}."))
    if found := list(itertools.islice(senses, _NEAR_SPELLINGS)):
        return found
    ids = words.find(_single_edits(wanted) if len(wanted) <= _LONGEST_EDITED else ())
    candidates = {*words.take(ids[ids >= 0]), *_sharing_most_pairs(frequent, wanted)}
    return difflib.get_close_matches(wanted, candidates, _NEAR_SPELLINGS, cutoff=0.7)


def _single_edits(word: str) -> set[str]:
    """Return the spellings that differ by one deletion, insertion, replacement or swap."""
    letters = ["", *{*word, *string.ascii_lowercase, *string.digits, *" _-.:"}]
    splits = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    edits = {a + letter + b[cut:] for a, b in splits for letter in letters for cut in (0, 1)}
    return edits | {a + b[:2][::-1] + b[2:] for a, b in splits}


def _sharing_most_pairs(words: Words, wanted: str) -> Words:
    """Return the words that are worth a slow comparison, by their pairs of adjacent bytes."""
    if len(words) <= _WORDS_COMPARED:
        return words
    own, is_shared = Words.of([wanted]).text, np.zeros((256, 256), np.uint8)
    is_shared[np.roll(own, 1), own] = 1  # the line feed marks both ends of a word
    hits = is_shared[np.roll(words.text, 1), words.text]
    shared = np.add.reduceat(hits, words.starts[:-1], dtype=np.int32).clip(max=len(own))
    dice = shared / (np.diff(words.starts) + len(own))
    return words.take(np.argsort(-dice, kind="stable")[:_WORDS_COMPARED])
