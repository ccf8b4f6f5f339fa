"""From raw text to a file of word vectors on one core, beside gensim. Whole commands are timed."""

import json
import statistics
import time
from functools import partial

from measuring import measure, on_cores, remembered, run_peer

from mugdist.files.conllu import parse_block, sentence_blocks

GENSIM = {"sg": 1, "vector_size": 100, "sample": 0.00001, "window": 10, "alpha": 0.05}
GENSIM_EPOCHS = 2, 5
WINDOW, EPOCHS, SEEDS = 5, (2, 3), range(3)


def write_text(places, path):
    """Write the corpus's words as text8 has them, so that gensim needs no tokenizer."""
    with path.open("w") as file:
        for part in places.corpus():
            for block in sentence_blocks(part):
                parsed = parse_block(part, block)
                spellings = ["_".join(word.lower().split()) for word in parsed.words]
                words = [spellings[at] for at in parsed.forms]
                for start in range(0, len(words), 1000):
                    print(" ".join(words[start : start + 1000]), file=file)


def men_of(places, vectors):
    """Return the MEN of a file of vectors, on the validation third and on the rest."""
    output = measure(
        "evaluate", vectors, "--benchmarks", places.data / "benchmarks", "--json"
    ).output
    [men] = (each for name, each in json.loads(output)["sets"].items() if name.startswith("men"))
    return [men[part]["spearman"] for part in ("validation", "test")]


def word_vectors(places):
    """gensim's best MEN comes twice as soon, with reading, preparing and start-up counted."""
    if not (text := places.kept / "text.txt").exists():
        write_text(places, text)
    log, dataset = places.kept / "word-vectors.jsonl", places.kept / f"text-window-{WINDOW}"

    def seconds_of(*command):
        return measure(*command, launcher=on_cores(1)).seconds

    def gensim(recipe):
        began, vectors = time.monotonic(), places.scratch / "gensim.txt"
        run_peer(places, "race_gensim.py", text, vectors, json.dumps(recipe))
        return time.monotonic() - began, *men_of(places, vectors)

    def prepare():
        options = "--parser", "none", "--window", WINDOW
        return seconds_of("prepare", "--corpus", text, *options, "--out", dataset)

    def mugdist(*settings):
        run = places.scratch / "-".join(settings).replace("=", "")
        seconds = seconds_of("train", dataset, "--out", run, *settings)
        seconds += seconds_of("export", run, "--out", vectors := run / "vectors.txt")
        return remembered(log, WINDOW, prepare) + seconds, *men_of(places, vectors)

    def show(name, seconds, validation, test):
        print(f"{name}: {seconds:.0f} s, MEN {validation:.3f}, and on test {test:.3f}", flush=True)
        return validation, seconds

    theirs, ours = [], []
    for recipe in (GENSIM | {"epochs": epochs} for epochs in GENSIM_EPOCHS):
        found = remembered(log, recipe, partial(gensim, recipe))
        theirs.append(show(f"gensim, {recipe['epochs']} epochs", *found))
    print(f"prepare: {remembered(log, WINDOW, prepare):.0f} s")
    for epochs in EPOCHS:
        runs = (["preset=similarity", f"epochs={epochs}", f"seed={seed}"] for seed in SEEDS)
        found = [remembered(log, [WINDOW, *run], partial(mugdist, *run)) for run in runs]
        ours.append(
            show(f"mugdist, {epochs} epochs", *map(statistics.median, zip(*found, strict=True)))
        )
    best, seconds = max(theirs)
    yield any(men >= best and 2 * own <= seconds for men, own in ours)
