"""Moving a collection to another model, while others search it and write to it.

The new vectors gather in a table of their own, so a run that is killed goes on where it stopped.
One transaction then puts that table, an index of it and the new model in place of the old ones.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import apsw
import numpy as np
import xxhash

from .._codec.space import check_vectors
from .._core.accepted import PathLike
from .._core.errors import InputError, notify, quietly
from .._core.files import locked
from .._core.limits import MAX_INDEX_WIDTH, check_shape
from .._core.model import model_record
from .._core.progress import track
from .._core.records import looked_up
from .._core.values import Record
from .._core.vectors import Vectors
from .._text.embed import notify_of_cuts
from .._text.text_encoder import TextEncoder
from . import kept_queries, maintenance, reading, upkeep, writing
from .database import Database
from .derived import parsed
from .folder import Head, migrate, opening, read_head
from .index_file import IndexFile, SavedKeywords, open_index
from .keywords import current_keywords
from .settings import CollectionSettings

_TEXTS_AT_ONCE = 512  # This many rows are embedded between commits. More need less padding.
# Writers wait while the last rows are embedded. So the run first catches up with them until a round
# has at most this many rows, or for this many rounds.
_FEW_ROWS = 64
_MOST_ROUNDS = 8
_NAME_LENGTH = 150  # A copy's hidden folder takes this many characters of the target's name.
_TABLES = """
    DROP TABLE IF EXISTS reembedding; DROP TABLE IF EXISTS next_vectors;
    DROP TABLE IF EXISTS next_texts;
    CREATE TABLE reembedding (
        job TEXT NOT NULL, last_id INTEGER NOT NULL, last_edit INTEGER NOT NULL);
    CREATE TABLE next_vectors (id INTEGER PRIMARY KEY, type TEXT NOT NULL, data BLOB NOT NULL);
    CREATE TABLE next_texts (id INTEGER PRIMARY KEY, hash BLOB NOT NULL)"""
_LIVE_VECTORS = "next_vectors JOIN records USING (id)"


def reembed(database: Database, encoder: TextEncoder, field: str, metric: str | None) -> None:
    """Give every row the encoder's vector for the text in its `field`."""
    database.refuse_inside_transaction("Embedding again")
    with locked(database.path.parent / "reembed", wait=False) as is_alone:
        if not is_alone:
            raise InputError("Another process or thread is embedding this collection again. Wait.")
        _Run(database, encoder, field, metric).complete()


def reembed_copy(
    database: Database, path: PathLike, encoder: TextEncoder, field: str, metric: str | None
) -> None:
    """Do the same to a copy in a hidden folder, and then back that up to `path`."""
    target = maintenance.free_target(database, path)
    draft = target.with_name(f".{target.name[:_NAME_LENGTH]}.reembedding")
    target.parent.mkdir(parents=True, exist_ok=True)
    # This file names the collection that the hidden folder is a whole copy of.
    with locked(origin := draft.with_name(f"{draft.name}.origin")):
        shutil.rmtree(fresh := draft.with_name(f"{draft.name}.fresh"), ignore_errors=True)
        maintenance.back_up(database, fresh)
        if origin.exists() and origin.read_bytes() == os.fsencode(database.path):
            _carry_over(draft, fresh)
        origin.unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
        fresh.rename(draft)
        origin.write_bytes(os.fsencode(database.path))
        with opening(draft, CollectionSettings()) as copy:
            reembed(copy, encoder, field, metric)
            maintenance.back_up(copy, target)
        copy.close()
        origin.unlink()
        shutil.rmtree(draft)


def _carry_over(stopped: Path, fresh: Path) -> None:
    """Give a fresh copy the work that was done in an earlier copy of the same collection."""
    with opening(stopped, CollectionSettings()) as old, opening(fresh, CollectionSettings()) as new:
        with old.reading() as source, new.writing() as target:
            if source.table_exists(None, "reembedding"):
                migrate(target)
                target.execute(_TABLES)
                for table, columns in (("reembedding", 3), ("next_vectors", 3), ("next_texts", 2)):
                    insert = f"INSERT INTO {table} VALUES ({', '.join('?' * columns)})"
                    target.executemany(insert, source.execute(f"SELECT * FROM {table}"))
        old.close()
        new.close()


class _Run:
    def __init__(
        self, database: Database, encoder: TextEncoder, field: str, metric: str | None
    ) -> None:
        self._database, self._encoder, self._field, self._metric = database, encoder, field, metric
        self._model = encoder.model.relative_to(database.path.parent) or None
        self._count = self._cut = 0
        self._had_queries = False
        self._stored_since: set[int] | None = None  # the rows embedded since the index was begun

    def complete(self) -> None:
        with self._database.reading() as connection:
            for block in parsed(reading.records_after(connection, 0)):  # It fails before it pays.
                for row, record in block:
                    self._text_of(connection, row, record)
        self._begin()
        self._keep_pace()
        # Upkeep must not write an index of the old vectors after the new one.
        with locked(self._database.path.parent / "index"):
            seen, file = self._indexed()
            self._keep_pace()
            upkeep.publish(self._database, seen, file, partial(self._swapped, seen))
        notify_of_cuts(self._encoder, self._cut, self._count)
        if self._had_queries:
            notify("The real queries were vectors of the old model, and are gone. Calibrate again.")

    def _begin(self) -> None:
        """Make the tables, unless an earlier run of the same job has left them."""
        job = json.dumps({"model": model_record(self._model), "field": self._field})
        with self._database.writing() as connection:
            is_there = connection.table_exists(None, "reembedding")
            if not is_there or connection.execute("SELECT job FROM reembedding").get != job:
                migrate(connection)
                connection.execute(_TABLES)
                connection.execute(
                    "INSERT INTO reembedding VALUES (?, 0, ?)",
                    (job, read_head(connection).last_edit),
                )

    def _keep_pace(self) -> None:
        for _ in range(_MOST_ROUNDS):
            if self._catch_up() <= _FEW_ROWS:
                return

    def _catch_up(self) -> int:
        """Embed the rows that have been added or given other texts, and return their number."""
        with self._database.reading() as connection:
            head = read_head(connection)
            last_id, last_edit = connection.execute(
                "SELECT last_id, last_edit FROM reembedding"
            ).get
            edited = reading.edited_after(connection, last_edit)
            ids = np.append(edited[edited <= last_id], reading.ids_after(connection, last_id))
        batches, count = np.array_split(ids, 1 + len(ids) // _TEXTS_AT_ONCE), 0
        for batch in track(batches, "Embedding", len(batches)):
            with self._database.reading() as connection:
                texts = dict(self._outdated(connection, batch))
            count += len(texts)
            self._store(texts, int(batch.max(initial=0)))
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE reembedding SET last_id = ?, last_edit = ?", (head.last_id, head.last_edit)
            )
        return count

    def _outdated(self, connection: apsw.Connection, ids: np.ndarray) -> Iterator[tuple[int, str]]:
        """Yield each of the rows whose present text has not been embedded, with that text."""
        for block in parsed(reading.records_at(connection, ids)):
            for row, record in block:
                text = self._text_of(connection, row, record)
                known = connection.execute("SELECT hash FROM next_texts WHERE id = ?", (row,)).get
                if known != _hash(text):
                    yield row, text

    def _text_of(self, connection: apsw.Connection, row: int, record: Record) -> str:
        if not isinstance(text := looked_up(record, self._field), str):
            raise InputError(
                f"The row {reading.keys_at(connection, [row])[0]!r} has no text in the field "
                f"{self._field!r}. Give it one, remove it, or name another field with texts=."
            )
        return text

    def _store(self, texts: dict[int, str], last_id: int) -> None:
        if not texts:
            return
        matrix, cut = self._encoder.embed(list(texts.values()), False)
        self._count, self._cut = self._count + len(texts), self._cut + cut
        check_shape(len(matrix), matrix.shape[1], "The new vectors", MAX_INDEX_WIDTH)
        check_vectors(Vectors(matrix), "dot")
        with self._database.writing() as connection:
            if (width := _width(connection)) and width != matrix.shape[1]:
                raise InputError(
                    f"The model now gives vectors of width {matrix.shape[1]:,}, and gave {width:,} "
                    "before. If it is another model, give it another name."
                )
            rows = (
                (row, matrix.dtype.str, each.tobytes())
                for row, each in zip(texts, matrix, strict=True)
            )
            connection.executemany("REPLACE INTO next_vectors VALUES (?, ?, ?)", rows)
            hashes = zip(texts, map(_hash, texts.values()), strict=True)
            connection.executemany("REPLACE INTO next_texts VALUES (?, ?)", hashes)
            connection.execute("UPDATE reembedding SET last_id = max(last_id, ?)", (last_id,))
        self._encoder.settle()
        if self._stored_since is not None:
            self._stored_since.update(texts)

    def _settings(self, connection: apsw.Connection, old: CollectionSettings) -> CollectionSettings:
        return replace(
            old,
            model=self._model,
            width=_width(connection),
            metric=self._metric or old.metric,
            metric_is_open=old.metric_is_open and not self._metric,
            features=None,
            lossy=False,
            static=None,
        )

    def _indexed(self) -> tuple[Head, IndexFile | None]:
        """Return an index of the new vectors so far, and the head whose rows it has."""
        with self._database.reading() as connection:
            head, self._stored_since = read_head(connection), set()
            settings, keywords = self._settings(connection, head.settings), None
            ids, matrix = reading.vectors_after(connection, 0, settings.width, _LIVE_VECTORS)
            last_id = connection.execute("SELECT last_id FROM reembedding").get
            if (fields := settings.keywords) is not None:
                old_file = open_index(self._database.path.parent, head)
                words = current_keywords(connection, head, fields, old_file, {})
                words = words.without(reading.ids_after(connection, last_id))
                keywords = SavedKeywords(fields, words.postings(), head.last_edit)
        seen = head._replace(last_id=last_id, fitted_count=len(ids), lost_recall=0.0)
        if not len(ids):
            return seen, None
        with quietly():
            index = upkeep.packed(
                Vectors(matrix, keys=ids), settings, upkeep.aim_of(settings), None
            )
        return seen, IndexFile(index.state, keywords)

    def _swapped(self, seen: Head, connection: apsw.Connection, head: Head) -> Head:
        """Embed the last rows, put the new vectors in place, and return the head that says so."""
        self._catch_up()
        connection.execute("DELETE FROM next_vectors WHERE id NOT IN (SELECT id FROM records)")
        settings = self._settings(connection, head.settings)
        self._had_queries = kept_queries.kept(connection, head.settings.width) is not None
        connection.execute(
            """DROP TABLE vectors; ALTER TABLE next_vectors RENAME TO vectors;
            DROP TABLE next_texts; DROP TABLE reembedding;
            DROP TABLE IF EXISTS queries; DROP TABLE IF EXISTS static"""
        )
        # The index has the vectors of these rows' earlier texts, so they count as added again.
        outdated = [row for row in sorted(self._stored_since or ()) if row <= seen.last_id]
        return writing.add_again(connection, head, outdated)._replace(settings_text=settings.text)


def _hash(text: str) -> bytes:
    return xxhash.xxh3_128_digest(text.encode())


def _width(connection: apsw.Connection) -> int:
    """Return the width of the new vectors, or 0 if there are none yet."""
    first = connection.execute("SELECT type, length(data) FROM next_vectors LIMIT 1").get
    return int(first[1] // np.dtype(first[0]).itemsize) if first else 0
