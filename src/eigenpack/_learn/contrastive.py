"""Contrastive learning: pull what belongs together close, and push the rest of the batch away."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import torch
import xxhash
from sklearn.utils.validation import check_is_fitted
from torch import nn
from torch.nn import functional

from .._core.accepted import DataLike, DeviceLike, PathLike, SeedLike, Unchecked
from .._core.blocks import map_blocks, map_rows, take
from .._core.errors import InputError, positive, whole_number
from .._core.kinds import Shaped
from .._core.matrix import dimensions
from .._core.model import as_model, check_same_model, given_prompts, model_record, with_prompts
from .._core.vectors import Vectors
from .._linear.pca import PCA
from .._text.sentences import open_model
from .items import ItemLearner
from .learner import Defaults, NetworkLayout
from .loop import mean_loss
from .losses import also_positive, info_nce, twin_loss
from .tuning import Adapter, TunedText
from .views import ImageEncoder, RowEncoder, image_view, projection_head, row_view

_DEFAULTS = {
    "views": Defaults(
        epochs=12, least_steps=1000, most_steps=10_000, batch_size=256, learning_rate=3e-3
    ),
    "vectors": Defaults(
        epochs=4, least_steps=400, most_steps=20_000, batch_size=512, learning_rate=1e-3
    ),
    "texts": Defaults(
        epochs=1, least_steps=30, most_steps=20_000, batch_size=64, learning_rate=1e-3
    ),
}
_WIDTH = 128  # Embeddings are this wide by default. Wider keeps more, and costs more to store.
_PAIR_TEMPERATURE = 0.05  # A lower temperature presses harder on the nearest negatives.
_VIEW_TEMPERATURE = 0.1  # This is higher, since a view's nearest negatives often share its class.
_TEXTS_AT_ONCE = 1024  # More texts at once sort better into runs of like length, and cost memory.
_OBJECTIVE = "Held-out InfoNCE"


class Contrastive(ItemLearner):
    """A learner that embeds related items close together, by the InfoNCE loss.

    `fit(X)` learns from views, which are randomly altered copies of images or of a table's rows.
    `fit(queries, documents)` tunes an embedding that you have. For pairs of vectors it trains a
    small network on top of them (an adapter). For pairs of texts it trains low-rank updates (LoRA)
    of `model`. `transform` returns unit vectors.

    Parameters
    ----------
    n_components : int, optional
        This is the width of the embeddings. By default it is 128 for views, and pairs keep their
        width.
    temperature : float, optional
        The loss divides cosines by this. By default it is 0.1 for views, and 0.05 for pairs.
    augmentation : float
        This scales how much a view differs from its image or row.
    image_shape : (height, width) or (height, width, channels), optional
        Give this if the rows are flattened images.
    queries_only : bool
        If True, only the queries' vectors are adapted, so an index of the documents stays valid.
    model : str
        This is the name or folder of the sentence-transformers model to tune on texts.
    rank : int
        This is the rank of that model's updates.
    query_prompt, document_prompt : str, optional
        These replace the prompts that the model puts before queries and documents.
    module : torch.nn.Module, optional
        This encoder replaces ours. It maps a batch of images, rows, vectors or texts to a tensor of
        shape (batch, width).
    epochs, batch_size, learning_rate : optional
        These set the passes over the data, the examples in a step, and the peak learning rate. Each
        learner has its own defaults, which docs/learning.md describes.
    validation_fraction : float
        This share of the examples is held out, to choose the best weights.
    patience : int or None
        Training stops after this many rounds without a gain. None never stops early.
    checkpoint : path, optional
        Training is saved to this file after each round, and resumes from it if it exists.
    device : str or torch.device
        This is where PyTorch runs. "auto" takes a GPU if there is one.
    random_state : int, RandomState or None
        This seeds the training. None gives a different result each time.
    """

    module_: nn.ModuleDict
    _kind = "contrastive"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        temperature: float | None = None,
        augmentation: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        queries_only: bool = False,
        model: str = "sentence-transformers/all-MiniLM-L6-v2",
        rank: int = 16,
        module: nn.Module | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_fraction: float = 0.05,
        patience: int | None = 20,
        checkpoint: PathLike | None = None,
        device: DeviceLike = "auto",
        random_state: SeedLike = 0,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.temperature = temperature
        self.augmentation = augmentation
        self.image_shape = image_shape
        self.queries_only = queries_only
        self.model = model
        self.rank = rank
        self.module = module
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.checkpoint = checkpoint
        self.device = device
        self.random_state = random_state
        self.query_prompt = query_prompt
        self.document_prompt = document_prompt

    def fit(
        self, X: DataLike, y: DataLike | None = None, *, negatives: DataLike | None = None
    ) -> Self:
        """Train on rows of shape (n, d), n images, or n pairs of vectors or texts, and return self.

        With pairs, `y[i]` is the right document for the query `X[i]`, and `negatives[i]` is a wrong
        one. A `y` that holds labels is ignored, because a pipeline passes them.

        Raises `InputError` if there are fewer than 4 examples, a value is not finite, the arguments
        differ in length, kind or model, a setting is out of range, training diverges, or the
        checkpoint is from another run.
        """
        if y is None and isinstance(X, tuple) and len(X) == 2 and not _are_texts(X):
            raise InputError("Give pairs as two arguments, fit(queries, documents), and no tuple.")
        sides = [X, y] if negatives is None else [X, y, negatives]
        if _are_texts(X):
            if not all(map(_are_texts, sides)):
                raise InputError(
                    "Texts are learned from in pairs: fit(queries, documents), all of them strings."
                )
            return self._fit_texts([np.array(_listed(side), object) for side in sides])
        if isinstance(y, Vectors | str | os.PathLike) or dimensions(y) > 1:
            return self._fit_vectors(sides)
        if negatives is not None:
            raise InputError("negatives go with pairs: fit(queries, documents, negatives=...).")
        return self._fit_views(X)

    def transform(self, X: DataLike, *, as_queries: bool = False) -> Vectors | np.ndarray:
        """Return unit vectors of shape (n, k), for n items of the kind that `fit` was given.

        Texts are embedded as documents, or as queries with `as_queries`. `Vectors` or a path give
        `Vectors`. Raises `NotFittedError` before `fit`, and `InputError` if the items are of
        another kind, size or model, or hold a value that is not finite.
        """
        check_is_fitted(self)

        def embed(batch: torch.Tensor) -> torch.Tensor:
            return functional.normalize(self.module_["encoder"](batch).flatten(1))

        if self.__eigenpack_takes_text__():
            return self.__eigenpack_embed__(_listed(X), as_queries)
        source = as_model(self._layout.get("source"))
        check_same_model(X.model if isinstance(X, Vectors) else None, source, "The vectors")
        out = self._map(X, embed, self._n_features_out)
        if self.queries_only and isinstance(out, Vectors):
            out.model = source
        return out

    def export(self, folder: PathLike, *, pca: PCA | None = None, base: str | None = None) -> None:
        """Write a folder that sentence-transformers can load without eigenpack.

        The folder holds a tuned text model, or an adapter after the text model that made its
        vectors.

        Parameters
        ----------
        folder : path
            This folder must be new or empty.
        pca : PCA, optional
            This PCA, fitted on the model's vectors, becomes the last layer.
        base : str, optional
            This names the text model that made an adapter's vectors, if they did not record it.
            That model's prompts are used, unless `query_prompt` and `document_prompt` replace them.

        Raises
        ------
        InputError
            If the folder holds files, the model was not tuned on pairs, the PCA has another width,
            or `base` is not the recorded model.
        """
        from .export import export

        check_is_fitted(self)
        source = as_model(self._layout.get("source") or base)
        check_same_model(source, as_model(base), "The vectors that it was tuned on")
        source = source and with_prompts(
            source, given_prompts(self.query_prompt, self.document_prompt)
        )
        export(self.module_["encoder"], source, self.queries_only, pca, folder)

    def __eigenpack_embed__(self, texts: list[str], as_queries: bool) -> np.ndarray:
        if not _are_texts(texts):
            raise InputError("This model was tuned on texts; expected a list of strings.")

        def embed(numbers: np.ndarray) -> torch.Tensor:
            some = [texts[number] for number in numbers[:, 0]]
            return functional.normalize(self._encode(some, as_queries).flatten(1))

        places, width = np.arange(len(texts))[:, None], self._n_features_out
        return map_rows(places, self._block_function(embed), width, np.float32, _TEXTS_AT_ONCE)

    def _encode(self, texts: list[str], as_queries: bool) -> torch.Tensor:
        encoder = self.module_["encoder"]
        return encoder(texts, as_queries) if isinstance(encoder, TunedText) else encoder(texts)

    def __eigenpack_takes_text__(self) -> bool:
        return bool(self._layout["mode"] == "texts")

    def _build(self) -> nn.Module:
        network = nn.ModuleDict({"encoder": self._encoder()})
        if "head" in self._layout:
            network["head"] = projection_head(self._layout["out"])
        return network

    def _encoder(self) -> nn.Module:
        layout = self._layout
        if self.module is not None:
            return self._copy_of_module()
        if self.__eigenpack_takes_text__():
            asked = with_prompts(self.model, given_prompts(self.query_prompt, self.document_prompt))
            network, found = open_model(as_model(layout.get("source")) or asked, "cpu")
            layout["source"] = model_record(found)
            return TunedText(network, found, whole_number("rank", self.rank), self.n_components)
        shape = layout["shape"]
        if len(shape) == 1:
            return (Adapter if layout["mode"] == "vectors" else RowEncoder)(shape[0], layout["out"])
        channels = 1 if len(shape) == 2 else shape[2] if self._channels_last else shape[0]
        return ImageEncoder(channels, shape[1], layout["out"])

    def _start_on(self, matrix: np.ndarray, layout: NetworkLayout) -> torch.Tensor:
        """Build the untrained network from `layout`, and return a sample of the rows of `matrix`.

        A built-in encoder is initialised from that sample. A user's module is run on it, to find
        the width of the embeddings.
        """
        self._start(layout)
        sample, encoder = self._sample(matrix), self.module_["encoder"]
        if self.module is not None:
            with torch.no_grad():
                self._start({**layout, "out": encoder.eval()(sample[:2]).flatten(1).shape[1]})
        elif isinstance(encoder, Adapter | ImageEncoder | RowEncoder):
            encoder.fit(sample)
        return sample

    def _temperature(self, usual: float) -> float:
        return usual if self.temperature is None else positive("temperature", self.temperature)

    def _fit_views(self, X: DataLike) -> Self:
        matrix, _, shape = self._items(X, reset=True)
        out = self.n_components or _WIDTH
        sample = self._start_on(matrix, {"mode": "views", "shape": shape, "out": out, "head": True})
        dark, temperature = float(sample.min()), self._temperature(_VIEW_TEMPERATURE)
        strength, network = positive("augmentation", self.augmentation), self.module_

        def views_of(rows: np.ndarray) -> torch.Tensor:
            twice = torch.cat([self._batch(take(matrix, rows))] * 2)
            return (
                image_view(twice, dark, strength) if len(shape) > 1 else row_view(twice, strength)
            )

        def loss(rows: np.ndarray) -> torch.Tensor:
            embedded = network["encoder"](views_of(rows)).flatten(1)
            return twin_loss(network["head"](embedded), temperature)

        def baseline_loss(rows: np.ndarray) -> torch.Tensor:
            return twin_loss((views_of(rows) - sample.mean(dim=0)).flatten(1), temperature)

        run = self._train(loss, len(matrix), _DEFAULTS["views"], matrix)
        del network["head"], self._layout["head"]  # Only training needs the head.
        raw = mean_loss(baseline_loss, run.validation, run.schedule)
        self.summary_ = run.summary(
            self, _OBJECTIVE, run.history.best, "The centred input itself", raw
        )
        return self

    def _fit_vectors(self, given: list[DataLike | None]) -> Self:
        read = [self._items(side, reset=place == 0) for place, side in enumerate(given)]
        sides, shape = [matrix for matrix, _, _ in read], read[0][2]
        models = [vectors.model for _, vectors, _ in read if vectors is not None and vectors.model]
        for model in models:
            check_same_model(model, models[0], "Some of the pairs")
        out = self.n_components or (shape[0] if len(shape) == 1 else _WIDTH)
        if self.queries_only and [out] != shape:
            raise InputError(
                f"queries_only keeps the documents' width, {shape}; n_components is {out}."
            )
        source = model_record(models[0] if models else None)
        self._start_on(sides[1], {"mode": "vectors", "shape": shape, "out": out, "source": source})

        def embed(side: int, rows: np.ndarray) -> torch.Tensor:
            batch = self._batch(take(sides[side], rows))
            return batch if side and self.queries_only else self.module_["encoder"](batch)

        hashes = [
            np.concatenate(list(map_blocks(side, lambda block, _: _hashes(map(bytes, block)))))
            for side in sides
        ]
        return self._fit_pairs(embed, hashes)

    def _fit_texts(self, sides: list[np.ndarray]) -> Self:
        if self.queries_only:
            raise InputError("queries_only is for pairs of vectors. Embed the texts first.")
        self._start({"mode": "texts"})
        encoder = self.module_["encoder"].eval()
        with torch.no_grad():
            self._layout["out"] = encoder([sides[0][0]]).shape[1]
        hashes = [_hashes(text.encode(errors="replace") for text in side) for side in sides]
        return self._fit_pairs(
            lambda side, rows: self._encode(sides[side][rows].tolist(), not side), hashes
        )

    def _fit_pairs(
        self, embed: Callable[[int, np.ndarray], torch.Tensor], hashes: list[np.ndarray]
    ) -> Self:
        """Train on pairs. Side 0 has the queries, side 1 the documents, and side 2 any negatives.

        `embed(side, rows)` embeds some of a side's items. `hashes` has a hash of each item on each
        side, by which repeated items are recognised.
        """
        if len({len(side) for side in hashes}) > 1:
            sizes = " and ".join(f"{len(side):,}" for side in hashes)
            raise InputError(f"The sides of the pairs have {sizes} items.")
        temperature = self._temperature(_PAIR_TEMPERATURE)

        def loss(rows: np.ndarray) -> torch.Tensor:
            candidates = torch.cat([embed(side, rows) for side in range(1, len(hashes))])
            ids = self._tensor(np.concatenate([side[rows] for side in hashes]))
            excluded = also_positive(ids[: len(rows)], ids[len(rows) :])
            return info_nce(embed(0, rows), candidates, temperature, excluded)

        queries = np.unique(hashes[0], return_inverse=True)[1]
        defaults = _DEFAULTS[self._layout["mode"]]
        run = self._train(loss, len(queries), defaults, *hashes, groups=queries)
        self.summary_ = run.summary(
            self, _OBJECTIVE, run.history.best, "Before tuning", run.history.initial
        )
        return self


def _listed(texts: Unchecked) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _are_texts(values: Unchecked) -> bool:
    listed = isinstance(values, list | tuple) or (isinstance(values, Shaped) and values.ndim == 1)
    return listed and len(values) > 0 and all(isinstance(value, str) for value in values)


def _hashes(items: Iterable[bytes]) -> np.ndarray:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, items), np.uint64).view(np.int64)
