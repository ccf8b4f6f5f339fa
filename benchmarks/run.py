"""The speed, memory and quality targets, measured. Run it on a quiet machine.

    python benchmarks/run.py DATA [NAME...] [--keep DIR] [--peers PYTHON]

DATA is laid out as docs/architecture.md describes. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import balanced
import completion
import entailment
import large
import links
import plugin_speed
import scale
import speed
import usage
from gene_race import gene_race
from measuring import Places
from negatives import negatives
from quality import bfloat16, pools, quality
from races import peer_trials, races
from ranking import ranking
from scaling import scaling
from schedulers import asha
from word_vectors import word_vectors

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(speed.peers, plugin_speed.plugins, scaling, speed.sweep),
        *(completion.completion, completion.parts),
        *(quality, pools, bfloat16),
        *(peer_trials, races, gene_race, word_vectors, negatives, asha),
        *(scale.prepare, scale.memory, scale.table),
        *(scale.traffic, scale.large_graph, scale.prediction),
        *(large.ncbi, large.ten_copies, ranking),
        *(links.predict, links.add),
        *(usage.start, usage.text, usage.warm),
        *(balanced.balanced, balanced.calibrated),
        *(entailment.entailment, entailment.sure_answers, entailment.unseen_words),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS))
    parser.add_argument("--keep", type=Path, help="for datasets and logs that later runs reuse")
    parser.add_argument("--peers", type=Path, help="the Python of the peers' environment")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    missed = []
    with tempfile.TemporaryDirectory() as kept:
        for name in options.names or BENCHMARKS:
            print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                places = Places(
                    options.data, options.keep or Path(kept), Path(scratch), options.peers
                )
                if not all(list(BENCHMARKS[name](places))):
                    missed.append(name)
    sys.exit(f"\nMissed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
