"""The commands that set up a place to work and its data: `init`, `fetch` and `prepare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from mugdist.cli import options
from mugdist.cli.terminal import download_progress, say, say_table
from mugdist.commands import local
from mugdist.errors import MugdistError, ReportedElsewhereError, counted, first_few, quoted

if TYPE_CHECKING:
    from mugdist.data.dataset import Account, DatasetManifest, GraphEntry
    from mugdist.data.preview import Preview

_MOST_INPUTS = 20
_FINDINGS = {  # what is counted, and what became of it
    "literals": ("statement", "left out for ending in a literal"),
    "blank_nodes": ("statement", "left out for having a blank node"),
    "false_triples": ("false triple", "not trained on"),
    "masked_sentences": ("sentence", "left out for having only _ as words"),
    "merged_by_case": ("word", "merged from names that differ in case (see --keep-case)"),
    "merged_by_sense": ("word", "merged from several senses (see --keep-senses)"),
    "kept_apart": ("word", "spelt with a type, since several types have such names"),
    "held_out_words": ("word", "in held-out triples only, and so not learnt from this graph"),
    "held_out_relations": ("relation", "in held-out triples only, and so never learnt"),
}


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="To submit jobs from.")] = Path(),
) -> None:
    """Write out the job scripts and sweep files, for an install without a checkout."""
    from mugdist.shipped import write_shipped

    remarks = {"kept": "  (it differs; delete it to get the shipped one)"}
    for path, outcome in write_shipped(folder).items():
        say(f"{outcome:10}{path}{remarks.get(outcome, '')}")


def fetch(
    folder: Annotated[Path, Argument(metavar="DIR", help="The job scripts look in data.")],
    mirror: Annotated[
        str | None,
        Option(metavar="URL_OR_DIR", help="Take every file from a copy of a fetched folder."),
    ] = None,
    checksums: Annotated[
        Path | None,
        Option(metavar="FILE", help="From sha256sum, for files that differ on purpose."),
    ] = None,
    retries: Annotated[int, Option(min=0, max=100, help="After a failed download.")] = 3,
) -> None:
    """Download WordNet, the corpus and the benchmarks, and spaCy's pipeline if it is missing."""
    from mugdist.fetch.run import fetch

    with download_progress() as progress:
        new, kept = fetch(folder, mirror, checksums, retries, progress)
    say(f"{folder} is complete: {len(new)} files fetched, and {len(kept)} already there.")


@options.with_prepare_options
def prepare(
    out: Annotated[Path | None, Option(metavar="DATASET", help="The folder to create.")] = None,
    kg: options.Kg = None,
    corpus: options.Corpus = None,
    parses: options.Parses = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the start of each file is read; write nothing.")
    ] = False,
    **given: Any,
) -> None:
    """Turn knowledge graphs and a corpus into a dataset. Runs under mpiexec too."""
    from mugdist.cluster.processes import mpi_tasks
    from mugdist.config.preparing import PrepareSettings
    from mugdist.data.preview import preview

    if not (out or dry_run):
        raise BadParameter("it is needed, except with --dry-run.", param_hint="--out")
    _, task = mpi_tasks()
    try:
        if out and not dry_run:
            if manifest := local.prepare(out, kg, corpus or [], given, parses):
                _show_dataset(out, manifest)
        elif task == 0:
            _show_preview(preview(kg, corpus or [], PrepareSettings.from_options(given)))
    except MugdistError:
        if task > 0:
            raise ReportedElsewhereError from None
        raise


def _show_preview(previews: dict[str, "Preview"]) -> None:
    for graph, (account, words, relations, triples, types) in previews.items():
        _show_account(graph, account, types)
        amounts = counted(triples, "triple"), counted(words, "word"), counted(relations, "relation")
        say("  The starts of the files hold {}, with {} and {}.\n".format(*amounts))
    say("This was a dry run, so nothing was written.")


def _show_dataset(folder: Path, manifest: "DatasetManifest") -> None:
    from mugdist.config.settings import SYNTAX, title_of
    from mugdist.data.dataset import WEIGHTED

    for graph, entry in manifest.graphs.items():
        if entry.account.inputs or entry.account.findings:
            _show_account(graph, entry.account, entry.types)
            _show_false(entry)
            say("")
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
        held = kg.dropped.get("held_out_triples", 0)
        false = kg.dropped.get("contradicted_triples", 0)
        kind = "weighted training" if WEIGHTED in kg.read else "training"
        stripped = " once senses are stripped" * ("merged_by_sense" in kg.account.findings)
        _show_losses(
            f"{kg.read['triples'] + withheld + held + false:,} {kind} triples"
            + f" of {graph}" * (len(knowledge) > 1)
            + f", with {implied:,} that --closure implies" * bool(implied),
            (repeated, "that repeat another" + stripped),
            (withheld, "that are withheld"),
            (held, "that a held-out file has too"),
            (false, "that are marked false too"),
        )
    if syntax := manifest.graphs.get(SYNTAX):
        read, dropped = syntax.read, syntax.dropped
        rare = f"{dropped['rare_words']:,} words seen under {manifest.settings.min_count} times"
        lost = "triples" if manifest.settings.window or manifest.settings.link_lemmas else "arcs"
        sentences = f" in {read['sentences']:,} sentences" * bool(read["sentences"])
        amounts = {
            f"{read['tokens']:,} tokens{sentences}": read["tokens"],
            f"{read.get('triples', 0):,} dependency triples": read.get("triples"),
        }
        _show_losses(
            " and ".join(text for text, amount in amounts.items() if amount),
            (dropped["punctuation_arcs"], "arcs of punctuation, symbols or white space"),
            (dropped["rare_word_arcs"], f"{lost} of the {rare}"),
        )
    if knowledge and syntax:
        both = "two graphs" if len(knowledge) == 1 else "corpus and the knowledge graphs"
        say(f"The {both} share {manifest.shared_words:,} words.")


def _show_account(graph: str, account: "Account", types: dict[str, int]) -> None:
    from mugdist.config.settings import SYNTAX, title_of

    say(f"The {title_of(graph)} was read as follows.")
    for each in account.inputs[:_MOST_INPUTS]:
        say(f"  {each.file}{'' if graph == SYNTAX else f' ({each.role})'}: {each.format}")
        for triple in each.first_triples:
            say(f"    {' '.join(quoted(name, 100) for name in triple)}")
    if rest := account.inputs[_MOST_INPUTS:]:
        formats = " or ".join(dict.fromkeys(each.format for each in rest))
        say(f"  {counted(len(rest), 'more file')}: {formats}")
    if types:
        counts = [f"{quoted(name)} ({count:,})" for name, count in types.items()]
        say(f"  {counted(len(types), 'type')} of words: {first_few(counts, _MOST_INPUTS)}")
    for kind, (noun, fate) in _FINDINGS.items():
        if finding := account.findings.get(kind):
            examples = ", ".join(quoted(name, 100) for name in finding.examples)
            say(f"  {counted(finding.count, noun)} {fate}" + f", like {examples}" * bool(examples))


def _show_false(entry: "GraphEntry") -> None:
    if finding := entry.account.findings.get("false_triples"):
        kept = sum(shard.triples for shard in entry.false.values())
        rest = " The rest repeat one, or have a name that no true triple has." * (
            kept < finding.count
        )
        advice = " To measure that, hold some out with --split." * (not entry.held_out)
        say(f"  Of the false triples, {kept:,} will serve for triple classification.{rest}{advice}")


def _show_losses(read: str, *losses: tuple[int, str]) -> None:
    lines = [f"\n  {count:,} {what}" for count, what in losses if count]
    say(f"Read {read}, and dropped{''.join(lines) or ' none'}")
