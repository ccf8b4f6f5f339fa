"""The evidence that one word is a kind of another: from senses, edges and vectors."""

import functools
import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from mugdist.entailment.calibration import Calibration, pair_features
from mugdist.entailment.facts import (
    COUNT,
    IS_NAME,
    NOUN,
    PARTS_OF_SPEECH,
    SYNSET,
    VERB,
    WORD,
    Facts,
)
from mugdist.entailment.phrases import Structure
from mugdist.entailment.probability import (
    BY_COUNTS,
    BY_VECTORS,
    USUAL,
    Condition,
    Reason,
    short_of_sure,
)
from mugdist.entailment.senses import Rows, Senses, unit_vectors
from mugdist.model.model import Model

Context = tuple[str, ...]  # the other words of a phrase
Forms = Sequence[tuple[str, str]]  # every pair of two words' base forms, the likeliest first
_PER_COSINE = 4.0  # gives a similarity the spread of the other features, which share its prior
_CACHED_PAIRS = 2**14


class KindEvidence:
    """Makes the conditions on nouns and verbs. Without `use_graph`, facts give only base forms."""

    def __init__(
        self, model: Model, calibration: Calibration, facts: Facts, use_graph: bool
    ) -> None:
        self._model, self._calibration, self._facts = model, calibration, facts
        self._graph = facts if use_graph else Facts.none(model)
        self._certain, compounds = calibration.certainty, calibration.compounds
        self._senses = Senses(model, self._graph, compounds.senses if compounds else {})
        self._vector_odds = functools.lru_cache(_CACHED_PAIRS)(self._find_vector_odds)

    def are_same(self, word: str, other: str, is_verb: bool = False) -> bool:
        return any(first == second for first, second in self._forms(word, other, is_verb))

    def as_forms(self, word: str, other: str, is_verb: bool) -> list[Condition]:
        """Two words with one base are meant as its forms, which "glasses" or "found" may not be."""
        facts, part = self._facts, VERB if is_verb else NOUN
        if word == other:
            return []
        base = next(one for one, two in self._forms(word, other, is_verb) if one == two)
        conditions = []
        for form in (word, other):
            if form != base and (own := facts.frequency(form, part)):
                odds = short_of_sure(math.log((facts.frequency(base, part) + 1) / (own + 1)))
                yes = Reason(
                    f"{form} is probably a form of {base}, though also a word of its own", "graph"
                )
                no = Reason(f"{form} is probably a word of its own, and no form of {base}", "graph")
                conditions.append(Condition(BY_COUNTS, odds, yes, no))
        return conditions

    def are_linked(self, word: str, kind: str) -> bool:
        """Tell whether the graph has the word as that kind, or as its synonym, in any sense."""
        graph, forms = self._graph, self._forms(word, kind)
        return any(graph.is_kind_of(*pair) or graph.is_kind_by_sense(*pair) for pair in forms)

    def are_opposed(self, word: str, other: str) -> bool:
        return any(self._graph.joins("antonyms", *pair) for pair in self._forms(word, other))

    def kind_of(
        self,
        word: str,
        kind: str,
        parts: Collection[int] = PARTS_OF_SPEECH,
        beside_word: Context = (),
        beside_kind: Context = (),
    ) -> Condition:
        """The word is that kind, or its synonym. The first sort of evidence that exists decides."""
        forms, graph = self._forms(word, kind, parts == (VERB,)), self._graph
        senses, kinds = self._senses_of(forms, parts)
        word, kind = forms[0]
        odds = self._vector_odds(word, kind)
        if self._senses.links(senses, kinds).any():
            return self._by_senses(senses, kinds, beside_word, beside_kind, odds)
        link = "a way to" if parts == (VERB,) else "a kind of"
        by = "by the vectors, " if self._facts.has_taxonomy else ""
        yes, no = (Reason(f"{by}{word} {is_} {link} {kind}", "vectors") for is_ in ("is", "is not"))
        features = {"vectors": odds}
        if edge := next(filter(None, (_edge(graph, *pair, link) for pair in forms)), None):
            return Condition("stated", self._certain, _stated(edge), no, features)
        if denial := next(filter(None, (_denial(graph, *pair, link) for pair in forms)), None):
            return Condition("denied", -self._certain, yes, _stated(denial), features)
        if not (self._calibration.is_closed and all(map(graph.in_taxonomy, (word, kind)))):
            return Condition(BY_VECTORS, odds, yes, no)
        # Siblings are no proof, since the shared parent may be that of other senses.
        parents = graph.tails("parents", kind)
        parent = next((each for each in graph.tails("parents", word) if each in parents), None)
        if any(graph.withholds(*pair) for pair in forms):  # then a missing edge tells nothing
            return Condition(BY_VECTORS, short_of_sure(odds) if parent else odds, yes, no)
        if odds >= 0:
            no = Reason(f"the graph does not say that {word} is {link} {kind}", "graph")
        else:
            yes = Reason(f"{word} seems to be {link} {kind}", "vectors")
        if parent:
            no = no._replace(text=f"{no.text}; the graph has both under {parent}")
        features |= self._likeness(senses, kinds, (word, kind), beside_word)
        features["siblings"] = bool(parent)
        return Condition("missing", min(odds, USUAL), yes, no, features, word=kind, noun=word)

    def literally(self, premise: Structure, is_kept: bool) -> Condition:
        """A name that is not filed under its last word still means it, like "apple juice"."""
        name, head = premise.name or "", premise.head
        forms = self._forms(name, head)
        odds, senses = self._vector_odds(*forms[0]), self._senses_of(forms, (NOUN,))
        features = {
            "vectors": odds,
            "adjective": premise.modifiers[-1].use == "adjective",
            "kept": is_kept,
            "proper": len(senses[0]) and bool(senses[0][:, IS_NAME].all()),  # as the Little Dog is
            **self._likeness(*senses, forms[0]),
        }
        no = Reason(f"{name} is a name, and by the vectors no kind of {head}", "vectors")
        if odds >= 0:
            no = Reason(f"{name} is a name, which is not filed under {head}", "graph")
        yes = Reason(f"{name} seems to be meant literally", "vectors")
        return Condition("literal", short_of_sure(odds), yes, no, features)

    def implied(self, wanted: str, premise: Structure, role: str) -> Condition:
        """The premise implies a word that it lacks in this role: a puppy is young."""
        names = [w for w in premise.words if any(self.are_same(p, wanted) for p in w.split())]
        is_elsewhere = True
        if any(self.are_same(word, wanted) for word in premise.words):
            no = f"has {wanted}, but not as {role}"
        elif names:
            no = f"has {wanted} only as part of {names[0]!r}"
        else:
            no, is_elsewhere = f"does not say {wanted}", False
        head = self._facts.base_forms(premise.head)
        senses, features = self._senses.of(head, (NOUN,)), {}
        if not is_elsewhere and (known := self._facts.known_form(wanted)):
            features["cosine"] = _PER_COSINE * self._cosine(head[0], known)
            features["defined"] = bool(self._senses.is_defined_by(senses, [known]).any())
        yes = Reason(f"{premise.head} seems to imply {wanted}", "vectors")
        return Condition("implied", -self._certain, yes, Reason(f"the premise {no}"), features)

    def _by_senses(
        self, senses: Rows, kinds: Rows, beside_word: Context, beside_kind: Context, vectors: float
    ) -> Condition:
        """Weigh the senses under which it holds. Each word is read in the light of both phrases."""
        lexicon, words = self._senses, self._model.words
        links = lexicon.links(senses, kinds)
        word, kind = words[senses[0, WORD]], words[kinds[0, WORD]]
        beside = tuple(dict.fromkeys((*beside_word, *beside_kind)))
        chances = lexicon.probabilities(senses, (*beside, kind))
        joint = links * np.outer(chances, lexicon.probabilities(kinds, (*beside, word)))
        holds, counts = links.any(axis=1), senses[:, COUNT] + 1
        at, of_kind = np.unravel_index(joint.argmax(), joint.shape)
        is_synonym = senses[at, SYNSET] == kinds[of_kind, SYNSET]
        is_verb = lexicon.parts(senses)[at] == VERB
        features = {
            "word": self._logit(chances[holds].sum()),
            "word_alone": self._logit(lexicon.probabilities(senses, beside_word)[holds].sum()),
            "word_bare": self._logit(lexicon.probabilities(senses, ())[holds].sum()),
            "counts": self._logit(counts[holds].sum() / counts.sum()),
            "kind": self._logit(joint.sum() / chances[holds].sum()),
            "synonym": is_synonym,
            "verb": is_verb,
            "vectors": vectors,
        }
        first, second = (
            lexicon.title(each[row]) if len(each) > 1 else words[each[row, WORD]]
            for each, row in ((senses, at), (kinds, of_kind))
        )
        link = "the same as" if is_synonym else "a way to" if is_verb else "a kind of"
        yes = _stated(f"{first} is {link} {second}")
        if chances[holds].sum() < chances[~holds].sum():
            doubt = f"{lexicon.title(senses[(chances * ~holds).argmax()])} is likelier here"
        else:
            doubt = "that is unlikely to be meant"
        no = yes._replace(text=f"{yes.text}, but {doubt}")
        return Condition(
            "senses", self._logit(joint.sum()), yes, no, features, word=kind, noun=word
        )

    def _likeness(
        self, senses: Rows, kinds: Rows, pair: tuple[str, str], beside: Context = ()
    ) -> dict[str, float]:
        """Return the signs that a word is of a kind under which the graph has not filed it."""
        lexicon = self._senses
        found = {"cosine": _PER_COSINE * self._cosine(*pair)}
        if len(senses):
            chances = lexicon.probabilities(senses, beside)
            overlaps = lexicon.overlaps(senses, kinds) @ lexicon.probabilities(kinds, pair[:1])
            found["defined"] = float(chances @ lexicon.is_defined_by(senses, pair[1:]))
            found["named"] = float(chances @ lexicon.is_named_after(senses, pair[1]))
            found["overlap"] = _PER_COSINE * float(chances @ overlaps)
        return found

    def _find_vector_odds(self, word: str, kind: str) -> float:
        classifier = self._calibration.kinds
        is_true = [number == 0 for number in range(len(classifier.priors))]
        return float(classifier.odds(pair_features(self._model, [(word, kind)]), is_true)[0])

    def _forms(self, word: str, kind: str, is_verb: bool = False) -> Forms:
        sides = (self._facts.base_forms(each, is_verb) for each in (word, kind))
        return [(first, second) for first, second in itertools.product(*sides)]

    def _senses_of(
        self, forms: Forms, parts: Collection[int] = PARTS_OF_SPEECH
    ) -> tuple[Rows, Rows]:
        """Return both words' senses in the parts of speech that they share, unless withheld."""
        sides = [[*dict.fromkeys(side)] for side in zip(*forms, strict=True)]
        shared = set() if any(self._graph.withholds(*pair) for pair in forms) else set(parts)
        for side in sides:
            shared &= {*self._senses.parts(self._senses.of(side))}
        return self._senses.of(sides[0], shared), self._senses.of(sides[1], shared)

    def _cosine(self, first: str, second: str) -> float:
        one, other = unit_vectors(self._model, [self._model.ids[first], self._model.ids[second]])
        return float(one @ other)

    def _logit(self, chance: float) -> float:
        """Return the log odds, which are no greater than those of a fact."""
        least = math.exp(-self._certain)
        return math.log(max(chance, least) / max(1 - chance, least))


def _stated(fact: str) -> Reason:
    return Reason(f"the graph says that {fact}", "graph")


def _edge(graph: Facts, word: str, kind: str, a_kind_of: str) -> str | None:
    """Return an edge that no senses explain. One that they do is of another part of speech."""
    if not graph.is_kind_of(word, kind) or graph.is_kind_by_sense(word, kind):
        return None
    return (
        f"{word} is {'the same as' if kind in graph.tails('synonyms', word) else a_kind_of} {kind}"
    )


def _denial(graph: Facts, word: str, kind: str, a_kind_of: str) -> str | None:
    if graph.is_kind_of(kind, word):
        return f"{kind} is {a_kind_of} {word}, not the reverse"
    if graph.joins("antonyms", word, kind):
        return f"{word} is the opposite of {kind}"
    if graph.joins("parts", word, kind):
        part, whole = (word, kind) if word in graph.tails("parts", kind) else (kind, word)
        return f"{part} is part of {whole}"
    return None
