"""The questions that every kind of index answers."""

from __future__ import annotations

import numpy as np

from .._core.accepted import KeysLike, VectorsLike, WhereLike
from .._core.blocks import spans, take
from .._core.errors import InputError, one_of, whole_number
from .._core.keys import as_keys, is_key_among, is_one_key
from .._core.vectors import Origin, Vectors
from .._engines.found import Found, first_of
from .._io.source import RowSink
from .._kernels import native
from . import analogy as analogies
from .arguments import as_originals, as_queries
from .contents import Contents
from .finding import QUERIES_AT_ONCE, candidates, find
from .hits import Hits
from .originals import original_rows
from .quality import Quality
from .state import State

_ARRAY, _FLOAT32, _FLOAT64 = np.ndarray, np.dtype(np.float32), np.dtype(np.float64)


class Searchable:
    """A subclass supplies `state`. Each call reads it once, and so sees one moment throughout."""

    state: State

    def __len__(self) -> int:
        return self.state.contents.count

    def __contains__(self, key: object) -> bool:
        return is_key_among(key, self.state.contents.find)

    def __repr__(self) -> str:
        return str(self.quality)

    def _repr_html_(self) -> str:
        return self.quality._repr_html_()

    @property
    def quality(self) -> Quality:
        """The size, and the recall with whether it still applies."""
        return self.state.quality()

    @property
    def metric(self) -> str:
        """What the scores are: "cosine", "dot" or "euclidean"."""
        return self.state.contents.engine.space.metric

    @property
    def model(self) -> str | None:
        """What made the vectors, if known."""
        return self.state.model

    @property
    def keys(self) -> np.ndarray:
        """Of shape (n,), in the order of `decode()`: int64, or objects for strings."""
        contents = self.state.contents
        return contents.keys_at(contents.live_rows())

    def search(
        self,
        queries: VectorsLike,
        k: int = 10,
        *,
        effort: float = 1.0,
        allow: KeysLike = None,
        where: WhereLike = None,
        rerank: VectorsLike = None,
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

        Returns
        -------
        Hits of shape (n, k), or (k,) for a 1-D query; narrower if fewer than k rows may be hits.

        Raises
        ------
        InputError
            If the queries are of another width or model or are not finite, a test does not fit
            its column, or the originals cannot be matched to the rows.
        KeyError
            If `allow` holds strings and the keys are integers, or the reverse.
        """
        state = self.state
        contents = state.contents
        # A search can take less time than converting its arguments, so plain ones go straight in.
        if (
            allow is None
            and where is None
            and rerank is None
            and type(queries) is _ARRAY
            and ((dtype := queries.dtype) is _FLOAT32 or dtype is _FLOAT64)
            and type(k) is int
            and 0 < k <= contents.count
            and (type(effort) is float or type(effort) is int)
            and effort > 0.0
            and queries.flags.c_contiguous
        ):
            shape, width = queries.shape, (contents.width,)
            try:
                if shape == width or (shape[1:] == width and 0 < shape[0] <= QUERIES_AT_ONCE):
                    rows, scores = contents.everything.search(queries, k, effort)
                    return _hits(contents, rows, scores)
            except native.UnusableValue:
                pass  # `find` says where it is
        (matrix, single), k = as_queries(state, queries), whole_number("k", k)
        originals = None if rerank is None else as_originals(state, rerank)
        found = find(state, candidates(contents, allow, where), matrix, k, effort, originals)
        return _hits(contents, *_shaped(found, single))

    def neighbors(
        self,
        key: KeysLike,
        k: int = 10,
        *,
        effort: float = 1.0,
        allow: KeysLike = None,
        where: WhereLike = None,
        rerank: VectorsLike = None,
    ) -> Hits:
        """The k best other rows for a stored key, or for each of a list of n keys.

        The hits have the shape (k,) or (n, k). The options and errors are those of `search`, and
        a key that the index lacks raises KeyError.
        """
        state, k = self.state, whole_number("k", k)
        contents = state.contents
        rows = contents.rows_of(as_keys(key))
        if rerank is None:
            originals, queries = None, contents.decode(rows)
        else:
            originals = as_originals(state, rerank)
            places = original_rows(contents, originals, rows, state.in_order)
            queries = take(originals.matrix, places)
        found = find(state, candidates(contents, allow, where), queries, k + 1, effort, originals)
        found = analogies.without_inputs(found, rows[:, None], k)
        return _hits(contents, *_shaped(found, is_one_key(key)))

    def analogy(
        self,
        positive: KeysLike,
        negative: KeysLike = (),
        k: int = 10,
        *,
        method: str = "add",
        effort: float = 1.0,
    ) -> Hits:
        """The rows most like the positive keys and least like the negative, leaving those out.

        `analogy(["king", "woman"], ["man"])` asks one question, and gives hits of shape (k,).
        Lists of n such lists ask many, and give (n, k).
        "add" searches for the sum less the negatives. "mul" multiplies and divides similarities
        instead, so that no one term drowns the others; it needs the cosine metric.

        Raises KeyError for a key that the index lacks, and InputError if there is no positive key
        or the questions of a batch differ in length.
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
            sums = analogies.added(contents, inputs, plus.shape[1])
            found = find(state, contents.everything, sums, depth, effort)
        elif self.metric == "cosine":
            found = analogies.multiplied(contents, inputs, plus.shape[1], depth)
        else:
            raise InputError(
                f"The method 'mul' needs the cosine metric; this index uses {self.metric}."
            )
        return _hits(contents, *_shaped(analogies.without_inputs(found, inputs, k), not batch))

    def decode(self, keys: KeysLike = None) -> Vectors:
        """The vectors as stored, of shape (n, width): all of them, or those of n keys.

        An exact index returns its input. A packed one under cosine returns unit vectors.
        Past 256 MB, the matrix is mapped from a temporary file.

        Raises KeyError for a key that the index lacks, and InputError for one that repeats.
        """
        state = self.state
        contents = state.contents
        rows = contents.live_rows() if keys is None else contents.rows_of(as_keys(keys))
        unnumbered = keys is None and state.in_order and state.next_number is not None
        sink = RowSink("The index")
        for span in spans(len(rows), contents.width):
            sink.append(contents.decode(rows[span]))
        decoded = Vectors(
            sink.matrix() if len(rows) else contents.decode(rows),
            keys=None if unnumbered else contents.keys_at(rows),
            metadata=contents.metadata.at(rows) if contents.metadata else None,
            model=state.model,
        )
        decoded.origin = Origin(state.features, key_name=state.key_name, lossy=state.lossy)
        return decoded


def _shaped(found: Found, single: bool) -> Found:
    return first_of(found) if single else found


def _hits(contents: Contents, rows: np.ndarray, scores: np.ndarray) -> Hits:
    metadata = contents.metadata
    if metadata is None and contents.keys_are_rows:
        return Hits(rows, scores, None, rows)
    return Hits(contents.keys_at(rows), scores, metadata, rows)
