"""What stopping trials early saves, and what it costs."""

import json

from measuring import ROOT, measure


def asha(places):
    """ASHA comes within seed noise of the grid's best validation MRR, in 40% of its steps."""
    data, found = ("--dataset", places.dataset(2)), {}
    for name, options in (("asha", []), ("grid", ["scheduler=none", "milestones=1", "seeds=3"])):
        out, one_core = places.kept / f"sweep-{name}", ("concurrency=1", "threads=1")
        measure("sweep", ROOT / "tune/asha.yaml", *data, "--out", out, *one_core, *options)
        status = json.loads(measure("status", out, "--json").output)
        winner, searched = (
            status["winner"],
            [t for t in status["trials"].values() if not t["repeat"]],
        )
        scores = [winner["score"], *(rerun["score"] for rerun in winner["reruns"])]
        found[name] = scores, sum(trial["step"] for trial in searched)
        print(
            f"{name}: {found[name][1]:,} steps in "
            f"{sum(trial['training_seconds'] for trial in searched):.0f} s, {status['counts']}, "
            f"{winner['point']} has validation MRR {', '.join(f'{x:.4f}' for x in scores)}",
            flush=True,
        )
    ([best], steps), (seeds, all_steps) = found["asha"], found["grid"]
    print(f"ASHA trained {steps / all_steps:.1%} of the grid's steps")
    yield steps <= 0.4 * all_steps
    yield seeds[0] - best <= max(seeds) - min(seeds)
