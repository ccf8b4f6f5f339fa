"""What the paper measures beside PLANE: a title for each key in the JSON of `evaluate`."""

from mugdist.config.settings import Composition
from mugdist.evaluate.benchmarks import PHRASE_KINDS

Measures = dict[str, str]

COMPLETION: Measures = {
    "Test MRR": "completion.test.mrr",
    "Clean test MRR": "completion.test.clean.mrr",
}
WORDS: Measures = {
    "SimLex": "similarity.simlex.spearman",
    "MEN": "similarity.men.spearman",
    "WS353-sim": "similarity.ws353_sim.spearman",
    "WS353-rel": "similarity.ws353_rel.spearman",
}


def phrases(composition: Composition) -> Measures:
    return {f"ML10 {kind}": f"phrases.{kind}.{composition}.spearman" for kind in PHRASE_KINDS}


def coverage_key(key: str) -> str:
    return key.replace(".spearman", ".coverage")
