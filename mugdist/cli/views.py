"""Results as people read them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mugdist.cli.terminal import say, say_table
from mugdist.config.settings import GRAPH_NAMES
from mugdist.config.space import describe_point

if TYPE_CHECKING:
    from mugdist.data.dataset import DatasetManifest

_FEW_SHARED_WORDS = 0.01
_MANY_RELATIONS = 50
_LOW_COVERAGE = 0.8


def show_dataset(folder: Path, manifest: "DatasetManifest") -> None:
    say(f"Prepared {folder}: {manifest.words:,} words\n")
    rows = []
    for graph, entry in manifest.graphs.items():
        held_out = {split: shard.triples for split, shard in entry.held_out.items()}
        triples = (entry.triples, held_out.get("valid", 0), held_out.get("test", 0))
        counts = (entry.words, entry.relations, *triples, len(entry.shards))
        rows.append([GRAPH_NAMES[graph], *(f"{count:,}" for count in counts)])
    say_table(("", "words", "relations", "triples", "valid", "test", "shards"), rows)
    if kg := manifest.graphs.get("kg"):
        repeated = kg.dropped["repeated_triples"]
        _show_losses(
            f"{kg.read['triples']:,} training triples",
            (repeated, "that repeat another once senses are stripped"),
        )
        if kg.relations > max(_MANY_RELATIONS, kg.triples / 10):
            say("That is very many relations: are the columns head, relation, tail?")
    if syntax := manifest.graphs.get("syntax"):
        read, dropped = syntax.read, syntax.dropped
        rare = f"{dropped['rare_words']:,} words seen under {manifest.settings.min_count} times"
        _show_losses(
            f"{read['tokens']:,} tokens in {read['sentences']:,} sentences",
            (dropped["punctuation_arcs"], "arcs of punctuation, symbols or white space"),
            (dropped["rare_word_arcs"], f"arcs of the {rare}"),
        )
    if kg and syntax:
        say(f"The two graphs share {manifest.shared_words:,} words.")
        if manifest.shared_words < _FEW_SHARED_WORDS * min(kg.words, syntax.words):
            say("That is almost none: does the knowledge graph hold ids instead of words?")


def show_evaluation(figures: dict[str, Any]) -> None:
    model = figures["model"]
    name = "-".join(filter(None, (model["architecture"], model["method"], model["composition"])))
    say(f"{name}, dim {model['dim']}, {model['words']:,} words\n")
    for part, by_composition in figures.get("plane", {}).items():
        _show_plane(part, by_composition)
    if completion := figures.get("completion"):
        keys = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10")
        say_table(
            ("Graph completion", "triples", "MRR", "hits@1", "hits@3", "hits@10"),
            (
                [label, f"{scores['triples']:,}", *(f"{scores[key]:.3f}" for key in keys)]
                for part, full in completion.items()
                for label, scores in ((part, full), (f"{part}, clean", full.get("clean")))
                if scores
            ),
        )
    if similarity := figures.get("similarity"):
        say_table(
            ("Word similarity", "pairs", "coverage %", "Spearman"),
            (
                [
                    name,
                    f"{s['pairs']:,}",
                    f"{100 * s['coverage']:.1f}",
                    f"{s['spearman']:.3f}" if s["coverage"] else "-",
                ]
                for name, s in similarity.items()
            ),
        )


def show_status(status: dict[str, Any]) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in status["counts"].items() if count)
    say(f"{'Finished' if status['finished'] else 'Unfinished'} sweep. Trials: {counts}\n")
    _show_open_trials(status["trials"])
    if not (winner := status["winner"]):
        say("No trial has finished.")
        return
    say_table(
        (
            "Configuration",
            "best trial",
            "valid. MRR",
            "coverage %",
            "validation %",
            "per-split test %",
        ),
        (_standing_row(name, standing) for name, standing in status["configurations"].items()),
        text_columns=2,
    )
    say(
        f"{'Winner' if status['finished'] else 'Leader so far'}: {winner['configuration']}, trial "
        f"{winner['trial']}, with {100 * winner['validation_accuracy']:.1f}% on validation."
    )
    if (coverage := winner["validation_coverage"]) < _LOW_COVERAGE:
        say(
            f"It knows the words of only {100 * coverage:.0f}% of the items and answers the rest "
            '"no", so its score may reflect its vocabulary.'
        )
    if figure := winner["per_split_test"]:
        say(f"Per-split test accuracy over all configurations: {_percent(figure)}%.")
        say(
            "Report per-split figures: each test split is scored under the trial that its own "
            "validation split chose."
            if status["leak_free"]
            else "These test figures are NOT leak-free: Optuna or early stopping steered the "
            "search by all validation splits."
        )


def _show_losses(read: str, *losses: tuple[int, str]) -> None:
    lines = [f"\n  {count:,} {what}" for count, what in losses if count]
    say(f"Read {read}, and dropped{''.join(lines) or ' none'}")


def _show_plane(part: str, by_composition: dict[str, Any]) -> None:
    columns = list(by_composition.values())
    first = columns[0]
    rows = [["accuracy", *map(_percent, columns)]]
    rows += [
        [f"  split {split}", *(f"{100 * column['splits'][split]:.1f}" for column in columns)]
        for split in first["splits"]
    ]
    for key, label in (("by_class", "  {}"), ("by_type", "  inference type {}")):
        rows += [
            [label.format(group), *(_percent(column[key][group]) for column in columns)]
            for group in first[key]
        ]
    for key, label in (("yes_share", 'answered "yes"'), ("coverage", "coverage")):
        rows.append([label, *(f"{100 * column[key]:.1f}" for column in columns)])
    say_table((f"PLANE {part}, %", *by_composition), rows)


def _show_open_trials(trials: dict[str, Any]) -> None:
    rows = []
    for name, trial in trials.items():
        if trial["state"] not in ("finished", "stopped_early"):
            progress = f"step {trial['step']:,} of {trial['total_steps'] or 0:,}"
            news = trial["error"] or (progress if trial["total_steps"] else "starting")
            when = trial["updated"][:19].replace("T", " ")
            point = describe_point(trial["point"])
            rows.append([name, point, trial["state"], when, news.strip().splitlines()[-1]])
    if rows:
        say_table(("Trial", "point", "state", "as of (UTC)", "news"), rows, text_columns=5)


def _standing_row(name: str, standing: dict[str, Any] | None) -> list[str]:
    if standing is None:
        return [name, *["-"] * 5]
    mrr, coverage = standing["validation_mrr"], standing["validation_coverage"]
    figure = standing["per_split_test"]
    return [
        name,
        f"{standing['trial'].rpartition('-')[2]} {describe_point(standing['point'])}",
        "-" if mrr is None else f"{mrr:.3f}",
        f"{100 * coverage:.1f}",
        f"{100 * standing['validation_accuracy']:.1f}",
        _percent(figure) if figure else "-",
    ]


def _percent(figure: dict[str, Any]) -> str:
    error = figure["standard_error"]
    return f"{100 * figure['accuracy']:.1f}" + ("" if error is None else f" +/- {100 * error:.1f}")
