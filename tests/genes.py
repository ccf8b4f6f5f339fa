"""A made-up graph of typed entities with capitals in their names, in which links can be learnt."""

import numpy as np
import pandas

FAMILIES = 12


def gene_edges(genes=360, seed=0):
    """A family of genes shares three pathways and five terms. Terms also have parents."""
    random, rows = np.random.default_rng(seed), []
    for gene in range(genes):
        family = gene % FAMILIES
        for relation, kind, prefix, size in (
            ("in_pathway", "pathway", "hsa", 3),
            ("has_term", "term", "GO:", 5),
        ):
            for at in np.flatnonzero(random.random(size) < 0.75):
                rows.append(
                    (f"Gene{gene}", relation, f"{prefix}{family * size + at}", "gene", kind)
                )
    rows += [(f"GO:{n}", "part_of", f"GO:{n // 2}", "term", "term") for n in range(1, 5 * FAMILIES)]
    rows += [(f"hsa{n}", "part_of", f"hsa{n // 2}", "pathway", "pathway") for n in range(1, 30)]
    return pandas.DataFrame(rows, columns=["head", "relation", "tail", "head_type", "tail_type"])
