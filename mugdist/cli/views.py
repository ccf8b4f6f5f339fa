"""Printing the results of `evaluate` for people to read."""

from typing import Any

from mugdist.cli.terminal import say, say_table


def show_evaluation(figures: dict[str, Any]) -> None:
    from mugdist.evaluate.catalogue import BENCHMARKS
    from mugdist.evaluate.tables import tables_of

    model = figures["model"]
    name = "-".join(filter(None, (model["architecture"], model["method"], model["composition"])))
    say(f"{name or model['file']}, dim {model['dim']}, {model['words']:,} words\n")
    for table in (table for each in BENCHMARKS.values() for table in tables_of(each, figures)):
        say_table(table.header, table.rows)
        for note in table.notes:
            say(f"{note}\n")
