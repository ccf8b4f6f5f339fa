"""The settings of one training. docs/settings.md explains each.

The defaults here are those for a small dataset, and `defaults.py` has the others. Settings that
were stored before a key existed take its default from here, so changing one changes their meaning.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

Graph = str  # a graph's name in the dataset
Role = Literal["kg", "syntax"]  # a knowledge graph, or the corpus's syntactic graph
Method = Literal["kge", "syg", "static", "altern"]
Table = Literal["sharded", "zero"]
ExampleOrder = Literal["shuffled", "permuted"]
Composition = Literal["add", "Rh", "Rt", "BiD"]

ROLES: tuple[Role, ...] = get_args(Role)
# These are also graph names: the default name of a knowledge graph, and the name of the corpus.
KNOWLEDGE, SYNTAX = ROLES
GRAPH_NAME = r"[a-z][a-z0-9_]{0,31}"
COMPOSITIONS: tuple[Composition, ...] = get_args(Composition)
ROLE_TITLES: dict[Role, str] = {KNOWLEDGE: "knowledge graph", SYNTAX: "syntactic graph"}
METHOD_ROLES: dict[Method, tuple[Role, ...]] = {
    "kge": (KNOWLEDGE,),
    "syg": (SYNTAX,),
    "static": ROLES,
    "altern": ROLES,
}

# These settings change a training's result only by rounding, so they may change when it resumes.
EXECUTION_KEYS = frozenset(
    {"backend", "device", "precision", "threads", "checkpoint_seconds", "zero_stage"}
)

# These apply to `table=sharded` only. Under `table=zero`, one Adam optimiser updates everything at
# the rate `lr` in every step.
SHARDED_KEYS = ("bias_lr", "relation_lr", "relation_every", "relation_clip", "relation_schedule")
ADAM_LR = 0.001

MAX_SCORES_PER_BATCH = 2**28
# A linear schedule lowers the rate in this many equal stages. Stored runs depend on this number.
_LR_STAGES = 64
_LARGEST_RATE = 1e30  # fits float32


def role_of(graph: Graph) -> Role:
    return SYNTAX if graph == SYNTAX else KNOWLEDGE


def title_of(graph: Graph) -> str:
    return ROLE_TITLES[role_of(graph)] + ("" if graph in ROLES else f" {graph}")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GraphSettings(Section):
    """The settings that may differ between graphs."""

    epochs: int = Field(default=2, ge=1, le=10**6)
    batch_size: int = Field(default=1024, ge=1, le=2**22)
    lr: float = Field(default=0.2, gt=0, le=_LARGEST_RATE)
    negatives: int = Field(default=35, ge=1, le=2**16)
    distribution: Literal["uniform", "degree"] = "uniform"
    degree_power: float = Field(default=0.75, ge=0, le=4)
    sampler: Literal["shared", "independent", "all"] = "shared"
    corrupt: Literal["tail", "both"] = "tail"
    pool: int = Field(default=64, ge=1, le=2**16)
    chunk: int = Field(default=32, ge=1, le=2**16)
    pool_heads: int = Field(default=0, ge=0, le=2**16)
    subsample: float = Field(default=0.0, ge=0, le=1)
    lr_schedule: Literal["constant", "linear"] = "constant"
    loss: str = "logistic"
    temperature: float = Field(default=1.0, ge=0, le=1000)
    n3: float = Field(default=0.0, ge=0, le=1000)
    l2: float = Field(default=0.0, ge=0, le=1000)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    relation_prediction: float = Field(default=0.0, ge=0, le=1000)

    @model_validator(mode="after")
    def _batch_fits(self) -> Self:
        if self.excess:
            raise ValueError(self.excess)
        return self

    @property
    def excess(self) -> str | None:
        """Return an error message if a batch would have too many scores, and otherwise None."""
        if self.batch_size * self.width <= MAX_SCORES_PER_BATCH:
            return None
        key = "pool" if self.sampler == "shared" else "negatives"
        return f"batch_size times {key} must not exceed {MAX_SCORES_PER_BATCH:,}"

    @property
    def conflict(self) -> str | None:
        """Return an error message if the loss does not suit the negatives, and otherwise None."""
        if self.sampler == "all" and self.loss != "softmax":
            return "sampler=all needs loss=softmax"
        if self.corrupt == "both" and self.loss == "softmax":
            return "loss=softmax compares the tails of one head, so it needs corrupt=tail"
        if self.pool_heads and (self.sampler != "shared" or self.loss == "softmax"):
            return "pool_heads must be 0 under loss=softmax, or unless sampler=shared"
        if self.pool_heads > min(self.pool, self.chunk):
            return "pool_heads must not exceed pool or chunk"
        return None

    @property
    def width(self) -> int:
        """Return the number of negatives that are drawn for each example to be scored against."""
        return {"shared": self.pool, "independent": self.negatives, "all": 0}[self.sampler]

    @property
    def group(self) -> int:
        """Return the number of heads of each example: its own, and any random ones."""
        if self.corrupt == "tail":
            return 1
        return 2 if self.sampler == "shared" else 1 + self.negatives

    @property
    def has_added_losses(self) -> bool:
        return bool(self.n3 or self.l2 or self.relation_prediction)

    @property
    def negative_weight(self) -> float:
        """Return the weight of each negative in the loss.

        It makes a shared pool of any size count as much as `negatives` independent negatives.
        """
        return self.negatives / self.width

    def lr_factor(self, progress: float) -> float:
        """Return the factor by which the schedule multiplies `lr` and `bias_lr`.

        `progress` is the fraction of this graph's training that is done, from 0 to 1.
        """
        if self.lr_schedule == "constant":
            return 1.0
        return 1 - int(progress * _LR_STAGES) / _LR_STAGES

    def negatives_in(self, examples: int) -> int:
        """Return how many negatives are drawn for the first `examples` examples of a batch."""
        return self.width * (-(-examples // self.chunk) if self.sampler == "shared" else examples)


class KnowledgeSettings(GraphSettings):
    epochs: int = Field(default=50, ge=1, le=10**6)


class Settings(Section):
    architecture: str = "AttE"
    method: Method = "altern"
    dim: int = Field(default=128, ge=2, le=8192)
    seed: int = Field(default=0, ge=0, lt=2**63)
    every: int = Field(default=5, ge=1)
    every_unit: Literal["steps", "epochs"] = "steps"
    order: ExampleOrder = "shuffled"
    table: Table = "sharded"
    kg: KnowledgeSettings = Field(default=KnowledgeSettings(), validate_default=True)
    syntax: GraphSettings = Field(default=GraphSettings(), validate_default=True)
    # Overrides for single graphs. A key that is not set here comes from `kg` or `syntax`.
    graphs: dict[Graph, GraphSettings] = {}
    biases: Literal["shared", "per_graph"] = "shared"
    rotations: Literal["random", "identity"] = "random"  # how they start
    relation_scale: float = Field(default=1.0, gt=0, le=1000)  # of their random start
    good_turing: float = Field(default=0.0, ge=0, le=10)  # the weight of the offsets
    validate_every: int = Field(default=0, ge=0, le=10**6)  # in epochs of the knowledge graph
    patience: int = Field(default=0, ge=0, le=10**6)  # in validations
    # The most triples that a validation ranks. 0 is all, and None goes by the graph's size.
    validation_sample: int | None = Field(default=None, ge=0)

    bias_lr: float = Field(default=0.3, ge=0, le=_LARGEST_RATE)
    relation_lr: float = Field(default=0.03, ge=0, le=_LARGEST_RATE)
    relation_every: int = Field(default=8, ge=1, le=1024)
    relation_clip: float = Field(default=0.0, ge=0)
    relation_schedule: Literal["constant", "linear"] = "constant"

    backend: Literal["auto", "torch", "numba", "triton"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    threads: int | None = Field(default=None, ge=1, le=1024)
    checkpoint_seconds: float = Field(default=600.0, ge=0)
    zero_stage: int = Field(default=2, ge=1, le=3)

    @field_validator(*ROLES)
    @classmethod
    def _adam_has_its_own_rate(cls, own: GraphSettings, info: ValidationInfo) -> GraphSettings:
        if info.data.get("table") != "zero" or "lr" in own.model_fields_set:
            return own
        # The rate stays unset, so that a resume takes the stored one.
        return own.model_construct(own.model_fields_set, **dict(own) | {"lr": ADAM_LR})

    @field_validator(*SHARDED_KEYS)
    @classmethod
    def _applies_to_the_table(cls, value: object, info: ValidationInfo) -> object:
        is_default = value == cls.model_fields[str(info.field_name)].default
        if info.data.get("table") == "zero" and not is_default:
            raise ValueError("has no effect under table=zero, where Adam trains everything at lr")
        return value

    @field_validator("patience")
    @classmethod
    def _has_validations_to_count(cls, patience: int, info: ValidationInfo) -> int:
        if patience and info.data.get("validate_every") == 0:
            raise ValueError("counts validations, so it needs validate_every")
        return patience

    @field_validator("dim")
    @classmethod
    def _dim_is_even(cls, dim: int) -> int:
        if dim % 2:
            raise ValueError("must be even, because coordinates rotate and reflect in pairs")
        return dim

    @model_validator(mode="after")
    def _each_graph_fits(self) -> Self:
        for graph in self.graphs:
            if problem := self.of(graph).excess:
                raise ValueError(f"for the graph {graph}, {problem}")
        for graph in self.graphs_with_settings:
            if problem := self.of(graph).conflict:
                raise ValueError(f"for the {title_of(graph)}, {problem}")
            if self.of(graph).sampler == "all" and self.table == "zero":
                raise ValueError("sampler=all needs table=sharded")
        return self

    @field_serializer("graphs")
    def _only_what_is_set(self, graphs: dict[Graph, GraphSettings]) -> dict[Graph, Any]:
        return {graph: own.model_dump(exclude_unset=True) for graph, own in graphs.items()}

    @property
    def roles(self) -> tuple[Role, ...]:
        """Return the roles of the graphs that the method trains on."""
        return METHOD_ROLES[self.method]

    @property
    def graphs_with_settings(self) -> list[Graph]:
        """Return the method's roles, and those of its graphs that have settings of their own."""
        named = (graph for graph in self.graphs if role_of(graph) in self.roles)
        return list(dict.fromkeys([*self.roles, *named]))

    @property
    def optimiser(self) -> str:
        return "dense Adam" if self.table == "zero" else "row-wise Adagrad"

    def of(self, graph: Graph) -> GraphSettings:
        """Return the settings of `graph`: those of its role, with its own overrides applied."""
        of_role, own = self.syntax if graph == SYNTAX else self.kg, self.graphs.get(graph)
        return of_role.model_copy(update=own.model_dump(exclude_unset=True)) if own else of_role

    def flat(self) -> dict[str, Any]:
        """Return every setting under its dotted key, like `kg.lr`."""
        return _dotted(self.model_dump())

    def given(self) -> dict[str, Any]:
        """Return the settings that were set explicitly, under their dotted keys."""
        return _dotted(self.model_dump(exclude_unset=True))

    def affecting_results(self) -> dict[str, Any]:
        return {key: value for key, value in self.flat().items() if key not in EXECUTION_KEYS}

    def replace(self, values: Mapping[str, Any]) -> "Settings":
        """Return a copy with `values` set. Keys are as the user writes them: `lr` or `kg.lr`."""
        return Settings.model_validate(nest(self.given() | spread(values)))

    def with_defaults(self, values: Mapping[str, Any]) -> "Settings":
        """Return a copy with `values` set, except for settings that were set explicitly."""
        return Settings.model_validate(nest(spread(values) | self.given()))


def _dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    sections = {key: _dotted(value) for key, value in values.items() if isinstance(value, dict)}
    plain = {key: value for key, value in values.items() if key not in sections}
    return plain | {f"{s}.{key}": value for s in sections for key, value in sections[s].items()}


SETTING_KEYS = (*GraphSettings.model_fields, *Settings().flat())


def setting_keys(written: Iterable[str]) -> list[str]:
    """Return the valid keys: `SETTING_KEYS`, and `graphs.NAME.KEY` for each NAME in `written`."""
    found = (re.search(rf"\bgraphs\.{GRAPH_NAME}\.", key) for key in written)
    prefixes = dict.fromkeys(match[0] for match in found if match)
    return [*SETTING_KEYS, *(p + key for p in prefixes for key in GraphSettings.model_fields)]


def targets(key: str) -> list[str]:
    """Return the dotted keys that `key` sets. For example, `lr` sets `kg.lr` and `syntax.lr`."""
    return [f"{role}.{key}" for role in ROLES] if key in GraphSettings.model_fields else [key]


def spread(values: Mapping[str, Any]) -> dict[str, Any]:
    """Expand each short key like `lr` to `kg.lr` and `syntax.lr`.

    A dotted key that is in `values` itself keeps its own value.
    """
    return {
        target: values.get(target, value)
        for key, value in values.items()
        for target in targets(key)
    }


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested dicts: {"kg.lr": 1} becomes {"kg": {"lr": 1}}."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        (*sections, name), place = key.split("."), nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested


def describe_changes(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Return a text that lists each key whose value differs, or "" if none does."""
    return ", ".join(
        f"{key} (was {stored.get(key, 'unset')}, now {wanted.get(key, 'unset')})"
        for key in {**stored, **wanted}
        if stored.get(key) != wanted.get(key)
    )
