"""The index that users hold."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._codec.space import survey
from .._core.blocks import spans, take
from .._core.container import Saved, save_file, stated_checksum
from .._core.errors import FormatError, InputError, listing, one_of, positive, whole_number
from .._core.features import in_order_of
from .._core.files import PathLike, destination, locked
from .._core.keys import as_keys
from .._core.limits import check_shape
from .._core.matrix import as_array, check_values, native_rows
from .._core.model import check_same_model
from .._core.vectors import Vectors
from .._engines.found import Found, empty_found
from .._io import as_vectors
from .._io.source import RowSink
from .._kernels import native
from . import analogy as analogies
from .contents import Candidates, Contents, Segment
from .hits import Hits
from .key_tables import key_table, numbered
from .metadata import completed, for_index, stacked
from .originals import measure_again, original_rows, reranked
from .quality import Quality
from .storage import KIND, State, from_file, to_file

_QUERIES_AT_ONCE = 8192  # an interrupt is answered between such batches


class Index:
    """Vectors, packed or exact, to be searched. `pack` and `load` make one.

    Any number of threads may search while one adds or removes.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self._writing = threading.Lock()
        self._checksums: dict[Path, str] = {}  # of the files that it was loaded from or saved to
        self._last_filter: tuple[Contents, str, Candidates] | None = None

    def __len__(self) -> int:
        return self.state.contents.count

    def __contains__(self, key: object) -> bool:
        return (
            isinstance(key, str | int | np.integer)
            and self.state.contents.find(as_keys(key))[0] >= 0
        )

    def __repr__(self) -> str:
        return str(self.quality)

    def _repr_html_(self) -> str:
        return self.quality._repr_html_()

    @property
    def quality(self) -> Quality:
        return self.state.quality()

    @property
    def metric(self) -> str:
        return self.state.contents.engine.space.metric

    @property
    def model(self) -> str | None:
        """What made the vectors, if known."""
        return self.state.model

    @property
    def keys(self) -> np.ndarray:
        contents = self.state.contents
        return contents.keys_at(contents.live_rows())

    def search(
        self,
        queries: Any,
        k: int = 10,
        *,
        effort: float = 1.0,
        allow: Any = None,
        where: Mapping[str, Any] | None = None,
        rerank: Any = None,
    ) -> Hits:
        """Find each query's k best rows.

        Parameters
        ----------
        queries : array of shape (width,) or (n, width), Vectors, or a path
        effort : float
            1 is the setting that `pack` measured; less is faster; `math.inf` scores every row.
        allow : keys, optional
            Only these may be hits. Keys that the index lacks are ignored.
        where : dict, optional
            Only rows whose metadata passes may be hits:
            `{"lang": "en", "year": {">=": 2020}, "tag": ["a", "b"]}`.
        rerank : the original vectors, optional
            A longer list of hits is scored again from these. A mapped file is read only there.
        """
        state = self.state
        matrix, single = _queries(state, queries)
        found = self._find(state, matrix, whole_number("k", k), effort, allow, where, rerank)
        return _hits(state.contents, found, single)

    def neighbors(
        self,
        key: Any,
        k: int = 10,
        *,
        effort: float = 1.0,
        allow: Any = None,
        where: Mapping[str, Any] | None = None,
        rerank: Any = None,
    ) -> Hits:
        """The k best other rows for a stored key, or for each of a list of keys."""
        state, k = self.state, whole_number("k", k)
        contents = state.contents
        rows = contents.rows_of(as_keys(key))
        if rerank is None:
            queries = contents.decode(rows)
        else:
            rerank = _matching(state, rerank, "The original vectors")
            queries = take(rerank.matrix, original_rows(contents, rerank, rows, state.in_order))
        found = self._find(state, queries, k + 1, effort, allow, where, rerank)
        single = isinstance(key, str | int | np.integer)
        return _hits(contents, analogies.without_inputs(found, rows[:, None], k), single)

    def analogy(
        self,
        positive: Any,
        negative: Any = (),
        k: int = 10,
        *,
        method: str = "add",
        effort: float = 1.0,
    ) -> Hits:
        """The rows most like the positive keys and least like the negative, leaving those out.

        `analogy(["king", "woman"], ["man"])` asks one question; lists of such lists ask many.
        "add" searches for the sum less the negatives. "mul" multiplies and divides similarities
        instead, so that no one term drowns the others; it needs the cosine metric.
        """
        state, k = self.state, whole_number("k", k)
        contents = state.contents
        (plus, batch), (minus, _) = analogies.key_lists(positive), analogies.key_lists(negative)
        if not plus.size or (minus.size and len(minus) != len(plus)):
            raise InputError(
                "An analogy needs a positive key, and a batch as many negative lists as positive."
            )
        sides = [contents.rows_of(side.ravel()).reshape(len(plus), -1) for side in (plus, minus)]
        inputs = np.concatenate(sides, axis=1)
        depth = k + inputs.shape[1]
        if one_of("method", method, analogies.METHODS) == "add":
            found = self._find(
                state, analogies.added(contents, inputs, plus.shape[1]), depth, effort
            )
        elif self.metric == "cosine":
            found = analogies.multiplied(contents, inputs, plus.shape[1], depth)
        else:
            raise InputError(
                f"The method 'mul' needs the cosine metric; this index uses {self.metric}."
            )
        return _hits(contents, analogies.without_inputs(found, inputs, k), not batch)

    def decode(self, keys: Any = None) -> Vectors:
        """The vectors as stored: all of them, or those of some keys.

        An exact index returns its input. A packed one under cosine returns unit vectors.
        Past 256 MB, the matrix is mapped from a temporary file.
        """
        state = self.state
        contents = state.contents
        rows = contents.live_rows() if keys is None else contents.rows_of(as_keys(keys))
        unnumbered = keys is None and state.in_order and state.next_number is not None
        sink = RowSink("The index")
        for span in spans(len(rows), contents.engine.space.width):
            sink.append(contents.decode(rows[span]))
        decoded = Vectors(
            sink.matrix() if len(rows) else contents.decode(rows),
            keys=None if unnumbered else contents.keys_at(rows),
            metadata=None if contents.metadata is None else contents.metadata.take(rows),
            model=state.model,
        )
        decoded.origin.features = state.features
        return decoded

    def add(
        self, vectors: Any, *, keys: Any = None, metadata: Any = None, replace: bool = False
    ) -> np.ndarray:
        """Store more vectors with the same codec, and return their keys.

        A key that is already there is refused, or with `replace` takes the new vector and metadata.
        It keeps its values in any column of metadata that the new rows lack.
        """
        if not isinstance(vectors, Vectors) and np.ndim(vectors) == 1:
            vectors = as_array(vectors, "The vectors")[None]
        with self._writing:
            state = self.state
            contents = state.contents
            new = _matching(
                state, as_vectors(vectors, keys=keys, metadata=metadata), "The added vectors"
            )
            if not len(new):
                return contents.keys_at(np.empty(0, np.int64))
            check_shape(int(contents.starts[-1]) + len(new), new.matrix.shape[1], "The index")
            names = _keys_to_add(state, new)
            old = contents.find(names)
            if (old >= 0).any() and not replace:
                raise InputError(
                    f"{np.count_nonzero(old >= 0):,} key(s) are already in the index: "
                    f"{listing(names[old >= 0])}. Pass replace=True (--replace) to overwrite them."
                )
            survey(new, self.metric)
            labels = for_index(completed(new.metadata, contents.metadata_at(old)))
            if labels:  # so that columns which cannot be joined are refused now, and not at a save
                stacked(
                    [(len(segment.rows), segment.metadata) for segment in contents.segments]
                    + [(len(new), labels)]
                )
            segment = Segment(
                contents.engine, contents.engine.store(new.matrix), key_table(names), labels
            )
            following = (
                None if state.next_number is None else max(state.next_number, int(names.max()) + 1)
            )
            changed = contents.without(old[old >= 0]).plus(segment)
            history = state.history.after_adding(
                len(new), contents.engine.misfit(segment.rows), False
            )
            self.state = _after_change(
                dataclasses.replace(state, next_number=following, history=history), changed
            )
        return names

    def remove(self, keys: Any) -> None:
        """If any key is missing, nothing is removed. Saving reclaims the space."""
        with self._writing:
            state = self.state
            if len(rows := state.contents.rows_of(as_keys(keys))):
                state = dataclasses.replace(state, history=state.history.after_removing(len(rows)))
                self.state = _after_change(state, state.contents.without(rows))

    def measure(self, originals: Any, *, queries: Any = None, k: int | None = None) -> Quality:
        """Measure recall again, against the original vectors of all the present keys."""
        with self._writing:
            state = self.state
            source = _matching(state, originals, "The original vectors")
            asked = None if queries is None else _queries(state, queries)[0]
            k = max(1, state.measured.k) if k is None else whole_number("k", k, most=1000)
            if not state.contents.count or (asked is not None and not len(asked)):
                raise InputError("There is nothing to measure: the index or the queries are empty.")
            survey(source, "dot")
            if asked is not None:
                check_values(asked, "The queries")
            measured = measure_again(
                state.contents, source, asked, k, state.measured, state.in_order
            )
            history = state.history.after_measuring(state.contents.count, False)
            self.state = dataclasses.replace(state, measured=measured, history=history)
        return self.quality

    def save(self, path: PathLike) -> None:
        """Write one file, atomically. Refuses if that file has changed since it was loaded."""
        target = destination(path)
        with locked(target), self._writing:
            known = self._checksums.get(target)
            if known and target.exists() and stated_checksum(target) != known:
                raise InputError(
                    f"{path} has changed since it was loaded, and saving would undo that change. "
                    "Update it inside `with eigenpack.edit(path)`, or save under another name."
                )
            state = dataclasses.replace(self.state, contents=self.state.contents.compacted())
            self._checksums[target] = save_file(target, KIND, *to_file(state))
            self.state = state

    @classmethod
    def _restore(cls, saved: Saved, path: Path) -> Index:
        index = cls(from_file(saved))
        index._checksums[path.resolve()] = saved.checksum
        return index

    def _find(
        self,
        state: State,
        queries: np.ndarray,
        k: int,
        effort: float,
        allow: Any = None,
        where: Any = None,
        rerank: Any = None,
    ) -> Found:
        contents = state.contents
        if rerank is not None:
            originals = _matching(state, rerank, "The original vectors")
            rows = self._find(state, queries, max(4 * k, k + 30), effort, allow, where)[0]
            return reranked(contents, originals, queries, rows, k, state.in_order)
        effort = effort if type(effort) is float and effort > 0 else positive("effort", effort)
        unfiltered = allow is None and (where is None or where == {})
        search, count = (
            contents.everything if unfiltered else self._filtered(contents, allow, where)
        )
        k = min(k, count)
        if not k or not len(queries):
            check_values(queries, "The queries")
            return empty_found(len(queries), k)
        try:
            if len(queries) <= _QUERIES_AT_ONCE:
                return search(queries, k, effort)
            parts = spans(len(queries), 1, _QUERIES_AT_ONCE)
            founds = [search(queries[part], k, effort) for part in parts]
        except native.UnusableValue:
            check_values(queries, "The queries")
            raise FormatError(
                "The index holds values that are not finite. Pack it again."
            ) from None
        return np.concatenate([rows for rows, _ in founds]), np.concatenate([s for _, s in founds])

    def _filtered(self, contents: Contents, allow: Any, where: Any) -> Candidates:
        """A `where` that is asked again and again is worked out once."""
        with np.printoptions(threshold=2**62, floatmode="unique"):
            asked, last = repr(where), self._last_filter
        if allow is None and last and last[0] is contents and last[1] == asked:
            return last[2]
        passes = np.full(contents.starts[-1], allow is None)
        if allow is not None:
            keys = as_keys(allow)
            if len(keys) and (keys.dtype == object) != contents.text_keys:
                contents.rows_of(keys)  # raises, naming the kind of key
            rows = contents.find(keys)
            passes[rows[rows >= 0]] = True
        if where is not None and where != {}:
            from .filters import as_tests, passing

            passes &= passing(contents.metadata, as_tests(where))
        selection = contents.only(passes)
        if allow is None:
            self._last_filter = (contents, asked, selection)
        return selection


def _hits(contents: Contents, found: Found, single: bool) -> Hits:
    rows, scores = (found[0][0], found[1][0]) if single else found
    return Hits(contents.keys_at(rows), scores, contents, rows)


def _check_width(state: State, width: int, what: str) -> None:
    if width != (expected := state.contents.engine.space.width):
        raise InputError(
            f"{what} are {width:,} wide; the index holds vectors {expected:,} wide. "
            "Make them with the model that made the index."
        )


def _matching(state: State, source: Any, what: str) -> Vectors:
    vectors = in_order_of(state.features, as_vectors(source))
    check_same_model(vectors.model, state.model, what)
    _check_width(state, vectors.matrix.shape[1], what)
    return vectors


def _queries(state: State, queries: Any) -> tuple[np.ndarray, bool]:
    """As a matrix, and whether they were one 1-D query."""
    if (
        type(queries) is not np.ndarray
        and not isinstance(queries, list | tuple)
        and np.ndim(queries) != 1
    ):
        queries = _matching(state, queries, "The queries").matrix
    array = as_array(queries, "The queries")
    if array.ndim not in (1, 2):
        raise InputError(
            f"The queries have the shape {array.shape}; expected (width,) or (n, width)."
        )
    _check_width(state, array.shape[-1], "The queries")
    return native_rows(array[None] if array.ndim == 1 else array), array.ndim == 1


def _keys_to_add(state: State, new: Vectors) -> np.ndarray:
    kind = "strings" if state.contents.text_keys else "integers"
    if new.labels.keys is None:
        if state.next_number is None:
            raise InputError(
                f"The added vectors have no keys; this index's keys are {kind}. Give keys."
            )
        return numbered(state.next_number, len(new)).at(np.arange(len(new)))
    if (new.labels.keys.dtype == object) != state.contents.text_keys:
        raise InputError(
            f"The added keys are such as {listing(new.keys, 2)}; this index's keys are {kind}."
        )
    return new.labels.keys


def _after_change(state: State, contents: Contents) -> State:
    measured = dataclasses.replace(state.measured, stale=not contents.engine.exact)
    return dataclasses.replace(state, contents=contents, measured=measured, in_order=False)
