"""What mugdist knows of English: relations that it relies on, function words and suffixes."""

# Syntactic ones. spaCy's label comes first, then that of Universal Dependencies or Stanford's.
ADJECTIVE = ("amod",)
COMPOUND = ("compound", "nn")
OBJECT = ("dobj", "obj")
BEFORE_A_NOUN = (*ADJECTIVE, *COMPOUND, "nummod", "det")
SUBJECT = ("nsubj",)
OBJECT_OF_A_PREPOSITION = ("pobj", "obl")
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
# The tables of WordNet's senses, with their columns. docs/formats.md explains them.
SENSE_TABLES = {
    "senses": ("word", "synset", "count", "rank", "place", "is_name"),
    "synsets": ("word", "part_of_speech", "hyponyms", "has_usage"),
    "hypernyms": ("synset", "synset"),
    "glosses": ("synset", "word"),
    "examples": ("synset", "word"),
    "relatives": ("synset", "word"),
    "withheld": ("word", "word"),
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DEFINITE = _words("the this that these those")
ARTICLES = DEFINITE | _words("a an some")
POSSESSIVES = _words("my your his her its our their")
PREPOSITIONS = _words("of with")  # those that `entails` reads
# Taken for modifiers, these would make "not a dog" and "man on a horse" animals.
UNREADABLE = _words(
    "no not never neither nor none all any each every either both and or but if unless because "
    "than as about above across against along among around at before behind below beneath beside "
    "between beyond by during except for from in into on onto through to toward towards under "
    "until upon versus via within without after alongside amid amidst amongst atop besides "
    "despite per since throughout unlike"
)
# Prepositions that are also modifiers, as in "outside wall". After a noun they are prepositions.
AMBIGUOUS_PREPOSITIONS = _words(
    "aboard down inside like minus near off opposite out outside over past plus round till "
    "underneath up"
)
PRONOUNS = _words("i you he she it we they there who whom whose which what when where why how")
# These may begin a phrase, as in "can opener" and "have a dog". Later, they show a sentence.
AUXILIARIES = _words(
    "am is are was were be been has have had do does did can could may might must shall should "
    "will would"
)

Endings = tuple[tuple[str, str], ...]  # each is an ending and what the base form has in its place
_PLURALS = (("ies", "y"), ("s", ""), ("es", ""), ("ves", "f"), ("ves", "fe"), ("men", "man"))
_NOT_PLURAL = ("ss", "us", "is")
_TAKING_ES = ("s", "x", "z", "ch", "sh", "o")
_SHORTEST_BASE = 2


def singulars(word: str) -> list[str]:
    """Return what the word could be a regular plural of. Most of these are no real words."""
    return [] if word.endswith(_NOT_PLURAL) else stems(word, _PLURALS)


def strict_singulars(word: str) -> list[str]:
    """Return the `singulars` whose plural is spelt so: "planes" is no plural of "plan"."""
    return [base for base in singulars(word) if word != f"{base}es" or base.endswith(_TAKING_ES)]


def stems(word: str, endings: Endings) -> list[str]:
    found = (word.removesuffix(end) + base for end, base in endings if word.endswith(end))
    return [stem for stem in found if len(stem) >= _SHORTEST_BASE]
