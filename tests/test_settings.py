import re

import pytest
from support import ROOT

from mugdist.config.sources import load_settings
from mugdist.config.space import Range
from mugdist.errors import MugdistError
from mugdist.model.geometry import PARTS
from mugdist.report.published import PUBLISHED
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.search import propose


@pytest.fixture
def loaded(tmp_path):
    def load(loader, text, *arguments, encoding="utf-8"):
        (tmp_path / "s.yaml").write_text(text, encoding)
        return loader(tmp_path / "s.yaml", arguments, PARTS)

    return load


def test_each_graph_has_its_own_default_epochs():
    settings = load_settings(None, ["kg.lr=1"], PARTS)
    assert (settings.kg.epochs, settings.syntax.epochs) == (50, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_value_sets_both_graphs_unless_one_has_its_own(loaded, encoding):
    settings = loaded(load_settings, "kg:\r\n  lr: 1e-3\r\nlr: 0.5\r\n", encoding=encoding)
    assert (settings.kg.lr, settings.syntax.lr) == (0.001, 0.5)


def test_arguments_win_over_the_file(loaded):
    settings = loaded(load_settings, "kg.epochs: 9\ndim: 8", "syntax.epochs=4", "epochs=3")
    assert (settings.kg.epochs, settings.syntax.epochs, settings.dim) == (3, 4, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ndim: 7", "s.yaml:2: dim: must be even"),
        ("dim: 8\nkg:\n  negativs: 3", "s.yaml:3: unknown key 'kg.negativs'; did you mean 'kg.neg"),
        ("architecture: atte", "s.yaml:1: architecture: unknown architecture; did you mean 'AttE'"),
        ("method: both", "s.yaml:1: method: must be 'kge', 'syg', 'static' or 'altern'"),
        ("lr: .nan", "s.yaml:1: lr: must be a valid number"),
        ("lr: nan", "s.yaml:1: lr: must be a finite number"),
        ("epochs: true", "s.yaml:1: epochs: must be a valid integer"),
        ("dim: [2, 4]", "s.yaml:1: dim: must be a valid integer"),
        ("dim: 2\ndim: 4", "s.yaml:2: dim: already set at"),
        ("dim: 2\n\tlr: 4", "s.yaml:2: not valid YAML"),
        ("preset: papr", "s.yaml:1: preset: unknown preset 'papr'; did you mean 'paper'?"),
        ("preset: paper\nbias_lr: 1", "s.yaml:2: bias_lr: has no effect under table=zero"),
        ("dim=2", "s.yaml:1: expected lines like 'key: value'"),
        ("", "s.yaml: the file is empty"),
        ("kg: &a {kg: *a}", "nested too deeply"),
        ("batch_size: 4000000\npool: 1000", "batch_size times pool must not exceed"),
        pytest.param("#" * 300_000, "holds at most 262,144 bytes", id="huge"),
    ],
)
def test_a_bad_file_is_refused_by_line(loaded, text, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        loaded(load_settings, text)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("dim", "argument 'dim': expected KEY=VALUE"),
        ("dim=", "expected KEY=VALUE"),
        ("dim=[", "not valid YAML"),
        ("dimm=4", "unknown key 'dimm'; did you mean 'dim'?"),
        ("ranks=2", "the option --ranks"),
        ("space.lr=[1]", "belongs to `mugdist sweep`"),
        ("lr=-1", "argument 'lr=-1': lr: must be greater than 0"),
    ],
)
def test_a_bad_argument_is_named(argument, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        load_settings(None, [argument], PARTS)


@pytest.mark.parametrize(
    ("name", "sampler", "trials"), [("paper", "independent", 42), ("workstation", "shared", 12)]
)
def test_shipped_sweeps_hold_the_27_configurations(name, sampler, trials):
    definition = load_sweep(ROOT / f"tune/{name}.yaml", [], PARTS)
    searches = [search for search in definition.searches() if not definition.is_baseline(search)]
    assert "syg" in definition.method
    assert (len(searches), sum(len(search.compositions) for search in searches)) == (9, 27)
    assert definition.trials_per_search == trials
    assert definition.settings.kg.sampler == definition.settings.syntax.sampler == sampler
    assert not definition.adapts_to_plane


def test_the_papers_preset_yields_to_the_file_and_the_arguments(loaded):
    settings = loaded(load_settings, "dim: 8", "preset=paper", "kg.negatives=3")
    assert (settings.optimiser, settings.kg.lr, settings.dim) == ("dense Adam", 0.001, 8)
    assert (settings.kg.negatives, settings.syntax.negatives) == (3, 35)
    assert (settings.syntax.sampler, settings.syntax.distribution) == ("independent", "uniform")


def test_table_3_runs_the_published_rates_with_no_search():
    definition, rates = load_sweep(ROOT / "tune/table3.yaml", [], PARTS), {}
    for search in definition.searches():
        for number in range(definition.trials_of(search)):
            settings = definition.trial_settings(search, propose(definition, number, [], search))
            assert (settings.table, settings.kg.sampler) == ("zero", "independent")
            for name in definition.served_by(search, number):
                rates.setdefault(name, []).append(
                    (settings.kg.negatives, settings.syntax.negatives)
                )
    assert rates == {name: [(paper.negatives,) * 2] for name, paper in PUBLISHED.items()}


def test_the_sharded_sweep():
    definition = load_sweep(ROOT / "tune/sharded.yaml", [], PARTS)
    assert definition.ranks == 2
    assert definition.space == {
        "lr": Range(low=0.05, high=0.4, log=True),
        "negatives": [10, 15, 20, 25, 30, 35, 40],
    }


def test_arguments_fix_searched_keys_and_search_fixed_ones(loaded):
    text = "dim: 8\nspace: {lr: [0.1, 1e-2], negatives: [1, 2]}"
    definition = loaded(load_sweep, text, "negatives=7", "kg.lr=3", "space.dim=[2,4]", "method=kge")
    assert definition.space == {"dim": [2, 4], "syntax.lr": [0.1, 0.01]}
    [search] = definition.searches()
    settings = definition.trial_settings(search, {"dim": 4, "syntax.lr": 0.1})
    assert (settings.method, settings.dim, settings.syntax.negatives) == ("kge", 4, 7)
    assert (settings.kg.lr, settings.syntax.lr) == (3, 0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space:\n  dim: [2, 3]", "s.yaml:2: space.dim: must be even"),
        ("space:\n  lrr: [1]", "s.yaml:2: unknown key 'space.lrr'; did you mean 'space.lr'?"),
        ("space:\n  lr: 1", "s.yaml:2: space.lr: expected either a list"),
        ("space:\n  lr: {low: 1}", "needs both low and high"),
        ("space:\n  lr: {low: 2, high: 1}", "low must be below high"),
        ("space:\n  lr: {low: 1, high: 2}", "a grid needs lists"),
        ("space:\n  seed: {low: 0, high: 2, log: true}", "a log range must be positive"),
        ("space:\n  dim: {low: 2, high: 8}\nstrategy: random", "dim must be even, so list"),
        ("kg.lr: 1\nspace:\n  lr: [1, 2]", "s.yaml:3: space.lr: clashes with kg.lr at"),
        ("architecture: [AttE, RotF]", "s.yaml:1: architecture: unknown architecture"),
        ("space: {batch_size: [1, 4000000], pool: [1, 999]}", "batch_size times pool must not"),
        ("method: syg", "syg cannot be scored on the objective plane"),
        ("objective: test", "s.yaml:1: objective: must be 'plane', 'mrr'"),
        ("objective: [mrr, simlex]", "s.yaml:1: objective: must be 'plane', 'mrr'"),
        ("objective: mrr,men", "s.yaml:1: objective: must be one objective, or several like"),
        ("objective: [mrr, men]\nmethod: [kge, syg]", "kge and syg cannot learn all of mrr, men"),
        ("pinned: {AttE-altern-rh: {lr: 1}}", "did you mean 'AttE-altern-Rh'"),
        ("pinned: {AttE-altern-Rh: {dim: 3}}", "must be even"),
        ("pinned: {AttE-altern-Rh: {table: zero}}", "'table' cannot be pinned"),
        ("pinned: {AttE-altern-Rh: {lr: 1}}\nspace: {lr: [1, 2]}", "clashes with"),
        ("pinned: {AttE-altern-Rh: {lr: 1}}\nstrategy: optuna", "neither optuna nor"),
        ("method: kge\ncomposition: Rh", "kge composes only with add"),
        ("trials: 0", "s.yaml:1: trials: must be greater than or equal to 1"),
    ],
)
def test_a_bad_sweep_file_is_refused(loaded, text, message):
    with pytest.raises(MugdistError, match=re.escape(message)):
        loaded(load_sweep, text)
