"""The entities of all knowledge graphs: which names are one word, and each word's type.

While the files are read, each block numbers its own distinct names. One sort of all those names
then gives the entities their numbers, in alphabetical order.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings
from mugdist.data import engine
from mugdist.data.dataset import Occurrences
from mugdist.data.engine import Database
from mugdist.data.fingerprints import name_hashes
from mugdist.errors import MugdistError, quoted
from mugdist.files.cells import is_filled
from mugdist.files.text import normalise_word

Ids = NDArray[np.int32]

_MOST_NAMES, _MOST_TYPES = 2**31 - 1, 2**15 - 1
_TABLES = """
    create table names (id integer, word text);
    create table respelt (id integer, name text, with_sense text);  -- the names that are no words
    create table spelt (id integer, spelling text);  -- where a word hides its name's case, or type
    create table typed (id integer, type text, is_title boolean)
"""
# A name that two types share is one entity for each. If it is a number, both types count their own
# ids, so all their numbers are spelt with the type. A name with a colon, like HGNC:5, is the same
# entity under any type.
_APART = """
    create table apart as
    with entities as (select word, type, regexp_full_match(word, '\\d+') as is_number, is_title
                      from typed join names using (id) where not contains(word, ':')),
         shared as (select word from entities group by word having min(type) != max(type))
    select distinct word, type from entities
    where word in (from shared)
       or is_number and type in (select type from entities semi join shared using (word)
                                 where is_number)
"""
# A file without types may write any name as `type:name`.
_SPELT_WITH_A_TYPE = """
    update names set word = entity.word
    from (select distinct type, word from typed join names using (id)) as entity
    where names.word = entity.type || ':' || entity.word and id not in (select id from typed)
"""
_MERGED = """
    with forms as (
        select id, word, coalesce(with_sense, word) as with_sense,
               coalesce(nfc_normalize(name), word) as name
        from names left join respelt using (id)
        where id >= ? and id < ? and word in (select word from names semi join respelt using (id)))
    select count(*) over (), min({form}) || ' = ' || max({form}) from forms
    group by {group} having min({form}) != max({form}) order by min(id) limit 3
"""


class Entities(NamedTuple):
    words: pa.Array  # large_string[n], sorted
    hashes: NDArray[np.uint64]  # [n], of the words
    type_names: list[str]
    types: NDArray[np.int16]  # [n]: a position in `type_names`, or -1
    spellings: pa.Array | None = None  # large_string[n], as `Vocabulary` has them

    def named(self, ids: NDArray[np.integer]) -> list[str]:
        return list(self.words.take(ids).to_pylist())


NO_ENTITIES = Entities(
    pa.array([], pa.large_string()), np.empty(0, np.uint64), [], np.empty(0, np.int16)
)


def to_words(names: pa.Array, keep_case: bool) -> pa.Array:
    """Return `normalise_word` of each name."""
    words = pc.ascii_trim_whitespace(names if keep_case else pc.ascii_lower(names))
    # Arrow's Unicode is not Python's.
    if (is_other := ~np.asarray(pc.string_is_ascii(names))).any():
        others = [normalise_word(name, keep_case) for name in names.filter(is_other).to_pylist()]
        words = pc.replace_with_mask(words, is_other, pa.array(others, words.type))
    return words


def without_senses(words: pa.Array) -> pa.Array:
    if ord(".") not in np.frombuffer(words.buffers()[2] or b"", np.uint8):
        return words
    return pc.replace_substring_regex(words, r"(.)\.[nvasr]\.\d+$", r"\1")


class Names:
    """The names that were read. One may have several ids, since each block gives its own."""

    def __init__(self, database: Database, settings: PrepareSettings) -> None:
        self.count = 0
        self._database, self._settings = database, settings
        database.execute(_TABLES)

    def add(self, names: pa.Array, types: pa.Array | None = None, is_title: bool = False) -> Ids:
        """Return the names' ids. `is_title` says that the types are only a column's title."""
        encoded = pc.dictionary_encode(
            names if types is None else pc.binary_join_element_wise(types, names, "\t")
        )
        first, names = self.count, encoded.dictionary
        self.count += len(names)
        if self.count > _MOST_NAMES:
            raise MugdistError(f"the knowledge graphs have over {_MOST_NAMES:,} names")
        ids, keep_case = np.arange(first, self.count, dtype=np.int32), self._settings.keep_case
        if types is not None:
            parts = pc.split_pattern(names, "\t")
            types, names = to_words(pc.list_element(parts, 0), False), pc.list_element(parts, 1)
            has = is_filled(types)
            flags = np.full(has.sum(), is_title)
            engine.insert(
                self._database, "typed", id=ids[has], type=types.filter(has), is_title=flags
            )
        with_senses = to_words(names, keep_case)
        words = with_senses if self._settings.keep_senses else without_senses(with_senses)
        engine.insert(self._database, "names", id=ids, word=words)
        if (differs := np.asarray(pc.not_equal(names, words))).any():
            forms = {"name": names.filter(differs), "with_sense": with_senses.filter(differs)}
            engine.insert(self._database, "respelt", id=ids[differs], **forms)
            cased = to_words(forms["name"], keep_case=True)
            cased = cased if self._settings.keep_senses else without_senses(cased)
            has = np.asarray(pc.not_equal(cased, words.filter(differs)))
            engine.insert(self._database, "spelt", id=ids[differs][has], spelling=cased.filter(has))
        return ids.take(np.asarray(encoded.indices))

    def has_types(self, ids: range) -> bool:
        query = "select count(*) from typed where id >= ? and id < ?"
        return engine.count(self._database, query, [ids.start, ids.stop]) > 0

    def keep_types_apart(self, files: list[tuple[Path, range]]) -> Occurrences:
        """Spell each name that several types share as `type:name`, and return those words.

        `files` are those of the graphs that have types, each with the ids of its names.
        """
        database = self._database
        database.execute(_APART)
        for path, ids in files:
            self._refuse_doubtful_types(path, ids)
        database.execute("""
            insert into spelt select id, word from names join typed using (id)
            semi join apart using (word, type) anti join spelt using (id);
            update names set word = typed.type || ':' || names.word from typed, apart
            where typed.id = names.id and (typed.type, names.word) = (apart.type, apart.word)""")
        if engine.count(database, "select count(*) from typed") < self.count:
            database.execute(_SPELT_WITH_A_TYPE)
        query = (
            "select count(*) over (), type || ':' || word from apart order by word, type limit 3"
        )
        return _occurrences(database.execute(query).fetchall())

    def _refuse_doubtful_types(self, path: Path, ids: range) -> None:
        query = """
            select word, list(distinct apart.type order by apart.type), bool_or(typed.id is null)
            from names left join typed using (id) join apart using (word)
            where id >= ? and id < ? and (typed.id is null or is_title)
            group by word order by count(distinct apart.type) desc, word limit 1"""
        for word, types, is_untyped in self._database.execute(
            query, [ids.start, ids.stop]
        ).fetchall():
            cause = f"{quoted(word)} is a name of {' and of '.join(map(quoted, types[:3]))}"
            if is_untyped:
                raise MugdistError(
                    f"{path}: {cause}, and has no type here; write it like "
                    f"{quoted(f'{types[0]}:{word}')}, or give the file a head_type and a "
                    "tail_type, as columns or in a description"
                )
            raise MugdistError(
                f"{path}: {cause}, by the titles of columns; give the files a head_type and a "
                "tail_type, the same one for one kind of thing, or two to keep such names apart. "
                "If they differ in case, --keep-case will do"
            )

    def merged(self, ids: range) -> dict[str, Occurrences]:
        """Return the words that several of these names became, by case and by sense."""
        kinds = {"case": ("name", "word, with_sense"), "sense": ("with_sense", "word")}
        found = {}
        for kind, (form, group) in kinds.items():
            query = _MERGED.format(form=form, group=group)
            rows = self._database.execute(query, [ids.start, ids.stop]).fetchall()
            found[f"merged_by_{kind}"] = _occurrences(rows)
        return found

    def senses(self) -> Ids:
        """Return for each id the first one with the same word and the same sense."""
        firsts = np.empty(self.count, np.int32)
        query = """select id, min(id) over (partition by word, coalesce(with_sense, word)) as first
                   from names left join respelt using (id)"""
        for batch in engine.stream(self._database, query):
            firsts[batch["id"]] = batch["first"]
        return firsts

    def number(self) -> tuple[Entities, Ids]:
        """Return the entities, and the entity of each id. The names are then dropped."""
        database, entity_of = self._database, np.empty(self.count, np.int32)
        chunks, hashes, total = [NO_ENTITIES.words], [NO_ENTITIES.hashes], 0
        last = None
        for batch in engine.stream(database, "select id, word from names order by word"):
            words = batch["word"]
            is_new = np.append(words[0] != last, np.asarray(pc.not_equal(words[1:], words[:-1])))
            entity_of[batch["id"]] = total + is_new.cumsum() - 1
            chunks.append(words.filter(is_new).cast(pa.large_string()))
            hashes.append(name_hashes(chunks[-1].cast(pa.large_binary()).to_pylist()))
            total, last = total + len(chunks[-1]), words[-1]
        names = engine.fetch(database, "select distinct type from typed order by type")["type"]
        if len(names) > _MOST_TYPES:
            raise MugdistError(
                f"the graphs have over {_MOST_TYPES:,} types; to read them without, give --columns "
                "head_type=-,tail_type=-"
            )
        types = np.full(total, -1, np.int16)  # of several types, the last in the alphabet counts
        for batch in engine.stream(database, "select id, type from typed"):
            codes = np.asarray(pc.index_in(batch["type"], names)).astype(np.int16)
            np.maximum.at(types, entity_of[batch["id"]], codes)
        spellings = self._spellings(entity_of, total)
        database.execute("drop table names; drop table respelt; drop table spelt; drop table typed")
        words, all_hashes = pa.concat_arrays(chunks), np.concatenate(hashes)
        return Entities(words, all_hashes, names.to_pylist(), types, spellings), entity_of

    def _spellings(self, entity_of: Ids, total: int) -> pa.Array | None:
        """Of an entity's several spellings, the shortest counts, and then the first by bytes."""
        query = """select min(id) as id, arg_min(spelling, (length(spelling), spelling)) as spelling
                   from spelt join names using (id) group by word"""
        if not len(found := engine.fetch(self._database, query)):
            return None
        places = np.full(total, len(found), np.int32)
        places[entity_of[found["id"]]] = np.arange(len(found))
        texts = [
            *found["spelling"].cast(pa.large_string()).chunks,
            pa.array([""], pa.large_string()),
        ]
        return pa.concat_arrays(texts).take(places)


def _occurrences(rows: list[tuple[int, str]]) -> Occurrences:
    """Convert rows that each hold the whole count and one example."""
    return Occurrences.of([example for _, example in rows], rows[0][0] if rows else 0)
