"""Trains gensim on one worker, and saves its vectors. Runs in the peers' environment.

    python race_gensim.py TEXT VECTORS RECIPE

It reads the text as `corpus_file`, which is its fastest input.
"""

import json
import sys

from gensim.models import Word2Vec

if __name__ == "__main__":
    model = Word2Vec(corpus_file=sys.argv[1], workers=1, **json.loads(sys.argv[3]))
    model.wv.save_word2vec_format(sys.argv[2])
