"""Printing the results of `prepare`, `evaluate` and `doctor` for people to read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mugdist.cli.terminal import say, say_table
from mugdist.config.settings import SYNTAX, title_of

if TYPE_CHECKING:
    from mugdist.data.dataset import DatasetManifest
    from mugdist.doctor.checks import Finding


def show_dataset(folder: Path, manifest: "DatasetManifest") -> None:
    from mugdist.data.dataset import WEIGHTED

    say(f"Prepared {folder}: {manifest.words:,} words\n")
    rows = []
    for graph, entry in manifest.graphs.items():
        held_out = {split: shard.triples for split, shard in entry.held_out.items()}
        triples = (entry.triples, held_out.get("valid", 0), held_out.get("test", 0))
        counts = (entry.words, entry.relations, *triples, len(entry.shards))
        rows.append([title_of(graph), *(f"{count:,}" for count in counts)])
    say_table(("", "words", "relations", "triples", "valid", "test", "shards"), rows)
    knowledge = {graph: entry for graph, entry in manifest.graphs.items() if graph != SYNTAX}
    for graph, kg in knowledge.items():
        repeated = kg.dropped["repeated_triples"]
        implied, withheld = kg.read.get("implied_triples", 0), kg.dropped.get("withheld_triples", 0)
        kind = "weighted training" if WEIGHTED in kg.read else "training"
        stripped = "" if manifest.settings.keep_senses else " once senses are stripped"
        _show_losses(
            f"{kg.read['triples'] + withheld:,} {kind} triples"
            + f" of {graph}" * (len(knowledge) > 1)
            + f", with {implied:,} that --closure implies" * bool(implied),
            (repeated, "that repeat another" + stripped),
            (withheld, "that are withheld"),
        )
    if syntax := manifest.graphs.get(SYNTAX):
        read, dropped = syntax.read, syntax.dropped
        rare = f"{dropped['rare_words']:,} words seen under {manifest.settings.min_count} times"
        amounts = {
            f"{read['tokens']:,} tokens in {read['sentences']:,} sentences": read["tokens"],
            f"{read.get('triples', 0):,} dependency triples": read.get("triples"),
        }
        _show_losses(
            " and ".join(text for text, amount in amounts.items() if amount),
            (dropped["punctuation_arcs"], "arcs of punctuation, symbols or white space"),
            (dropped["rare_word_arcs"], f"arcs of the {rare}"),
        )
    if knowledge and syntax:
        both = "two graphs" if len(knowledge) == 1 else "corpus and the knowledge graphs"
        say(f"The {both} share {manifest.shared_words:,} words.")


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


def _show_losses(read: str, *losses: tuple[int, str]) -> None:
    lines = [f"\n  {count:,} {what}" for count, what in losses if count]
    say(f"Read {read}, and dropped{''.join(lines) or ' none'}")
