"""What mugdist knows of English: the relations whose meaning it relies on, and suffixes."""

# Syntactic ones. spaCy's label comes first, then that of Universal Dependencies or Stanford's.
ADJECTIVE = ("amod",)
COMPOUND = ("compound", "nn")
OBJECT = ("dobj", "obj")
# Those of a knowledge graph, under WN18RR's names where it has them.
INSTANCE_OF = "_instance_hypernym"
DIRECT_HYPERNYM = "_direct_hypernym"
SYNONYM = "_synonym"
ANTONYM = "_antonym"
PLURAL_OF = "_plural_of"  # mice, mouse
VERB_FORM_OF = "_verb_form_of"  # ate, eat
HAS_PART = "_has_part"
HAS_MEMBER = "_member_meronym"
HAS_SUBSTANCE = "_substance_meronym"
Endings = tuple[tuple[str, str], ...]  # each is an ending and what the base form has in its place
_PLURALS = (("ies", "y"), ("s", ""), ("es", ""), ("ves", "f"), ("ves", "fe"), ("men", "man"))
_NOT_PLURAL = ("ss", "us", "is")
_SHORTEST_BASE = 2


def singulars(word: str) -> list[str]:
    """Return what the word could be a regular plural of. Most of these are no real words."""
    return [] if word.endswith(_NOT_PLURAL) else stems(word, _PLURALS)


def stems(word: str, endings: Endings) -> list[str]:
    found = (word.removesuffix(end) + base for end, base in endings if word.endswith(end))
    return [stem for stem in found if len(stem) >= _SHORTEST_BASE]
