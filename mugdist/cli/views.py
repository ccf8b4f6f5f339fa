"""Printing the results of `evaluate` and `doctor` for people to read."""

from typing import TYPE_CHECKING, Any

from mugdist.cli.terminal import say, say_table

if TYPE_CHECKING:
    from mugdist.doctor.checks import Finding


def show_evaluation(figures: dict[str, Any]) -> None:
    from mugdist.evaluate.catalogue import BENCHMARKS
    from mugdist.evaluate.results import Results

    model = figures["model"]
    name = "-".join(filter(None, (model["architecture"], model["method"], model["composition"])))
    say(f"{name or model['file']}, dim {model['dim']}, {model['words']:,} words\n")
    results = Results(figures)
    for kind in BENCHMARKS.values():
        for table in kind.tables(result) if (result := results.of(kind)) else ():
            say_table(table.header, table.rows)
            for note in table.notes:
                say(f"{note}\n")


def show_finding(finding: "Finding") -> None:
    lines = [*finding.lines, *([f"-> {finding.remedy}"] if finding.remedy else [])]
    for number, line in enumerate(lines):
        say(f"{'' if number else f'{finding.verdict:7}{finding.subject}':15}{line}")
