"""Prints the MEN of gensim's skip-gram on one worker. Runs in the peers' environment.

    python race_gensim.py TEXT PAIRS.json RECIPE

It prints a line of [seconds, Spearman's rho] after each epoch. The time is that of the epochs
alone, from a file of tokens, which is its fastest input.
"""

import json
import sys
import time
from pathlib import Path

from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec
from scipy.stats import spearmanr


class Looking(CallbackAny2Vec):
    def __init__(self, pairs):
        self.pairs, self.seconds = pairs, 0

    def on_epoch_begin(self, model):
        self.began = time.perf_counter()

    def on_epoch_end(self, model):
        self.seconds += time.perf_counter() - self.began
        known = [pair for pair in self.pairs if pair[0] in model.wv and pair[1] in model.wv]
        cosines = [model.wv.similarity(first, second) for first, second, _ in known]
        rho = spearmanr(cosines, [rating for *_, rating in known]).statistic
        print(json.dumps([self.seconds, float(rho)]), flush=True)


if __name__ == "__main__":
    looking = Looking(json.loads(Path(sys.argv[2]).read_text()))
    Word2Vec(corpus_file=sys.argv[1], workers=1, callbacks=[looking], **json.loads(sys.argv[3]))
