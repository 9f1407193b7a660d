"""Sections on a trained model: its loss curves, its worst rows, and its reconstructions."""

from __future__ import annotations

import base64

import numpy as np

from .._core.accepted import Json
from .._core.blocks import sample_rows, take
from .._core.kinds import Rebuilder
from .._core.results import PrintedTable, Sheet, percent, short
from .._core.vectors import Vectors
from .._learn.summary import Training
from .._linear.estimator import transformed
from .charts import chart, integer_axis, line
from .page import Section

_WORST = 10  # This many of the worst-fitted rows are shown. More make the table longer.
_SAVED = 50_000  # This many of them are in the table's CSV. More make the page larger.
_IMAGES = 8  # Each group has this many pictures. More make the page larger.
_LONGEST_SIDE = 96  # Pictures shrink to this many pixels. More keep detail, and swell the page.
_SPREAD_SAMPLE = 256  # This many rows give the variance, which need only be rough.


def losses(summary: Training) -> Section:
    curves = {"training": summary.training_losses, "held out": summary.validation_losses}
    traces = [
        line(name, np.arange(1, len(values) + 1), values)
        for name, values in curves.items()
        if values
    ]
    axis = integer_axis(len(summary.training_losses))
    figure = chart("Loss in each round", traces, "round", "loss", xaxis=axis)
    text = "The training loss is the mean over a round's steps."
    if summary.validation_losses:
        text += " The model keeps the weights of the round that did best on held-out data."
    return Section("Training", str(summary).splitlines(), text, [figure])


def reconstructions(
    model: Rebuilder, rows: Vectors, shape: tuple[int, ...] | None
) -> list[Section]:
    """Return sections on the worst-fitted rows. If the rows are images, `shape` is their shape."""
    errors = np.asarray(model.reconstruction_error(rows), float)
    order = np.argsort(-errors, kind="stable")[:_SAVED]
    worst = order[:_WORST]
    median, keys = float(np.median(errors)), rows.keys
    sample = take(rows.matrix, sample_rows(len(rows), _SPREAD_SAMPLE)).astype(float)
    if errors[worst[0]] <= 1e-10 * np.ma.masked_invalid(sample).var(axis=0).filled(0).sum():
        return [Section("Worst-fitted rows", ["Every row is rebuilt exactly."])]
    table = [
        (
            keys[row],
            f"{errors[row]:.4g}",
            f"{errors[row] / median:,.1f}" if median else "",
            percent(errors[row] / errors.sum()),
        )
        for row in worst
    ]
    pairs = zip(keys[order].tolist(), errors[order].tolist(), strict=True)
    saved = Sheet("worst-fitted rows", [{"key": key, "squared_error": e} for key, e in pairs])
    times = f", {errors[worst[0]] / median:,.1f} times the median row's" if median else ""
    finding = (
        f"The worst-fitted row is “{short(keys[worst[0]])}”, with a squared error of "
        f"{errors[worst[0]]:.4g}{times}."
    )
    text = (
        "These differ from the rest in ways that the model did not keep: outliers, mistakes, "
        "or rare kinds."
    )
    header = ("key", "squared error", "times the median", "of all the error")
    excerpt = PrintedTable(header, table, saved)
    section = Section("Worst-fitted rows", [finding], text, tables=[excerpt])
    return [section] if shape is None else [section, _gallery(model, rows, worst, shape)]


def _gallery(model: Rebuilder, rows: Vectors, worst: np.ndarray, shape: tuple[int, ...]) -> Section:
    """Return a section that shows random and worst-fitted images beside their reconstructions."""
    shown = np.concatenate([sample_rows(len(rows), _IMAGES), worst[:_IMAGES]])
    some = Vectors(take(rows.matrix, shown))
    images = _pictures(some.matrix, model.inverse_transform(transformed(model, some)).matrix, shape)
    pairs = [
        {"key": short(key, 24), "pixels": both}
        for key, both in zip(rows.keys[shown], images.pop("pairs"), strict=True)
    ]
    half = len(pairs) // 2
    images["groups"] = {"A random sample": pairs[:half], "The worst fitted": pairs[half:]}
    text = "Each image, with its reconstruction beside it."
    return Section("Reconstructions", [], text, images=images)


def _pictures(rows: np.ndarray, rebuilt: np.ndarray, shape: tuple[int, ...]) -> dict[str, Json]:
    """Draw each image beside its reconstruction, and return the pictures' size and pixels.

    Each picture's pixels are RGBA bytes in base64. `shape` is the shape of one image.
    """
    both = np.stack([rows, rebuilt], axis=1).astype(float).reshape(len(rows), 2, *(*shape, 1)[:3])
    if both.shape[-1] > 4:
        both = np.moveaxis(both, 2, -1)
    step = -(-max(both.shape[2:4]) // _LONGEST_SIDE)
    both = both[:, :, ::step, ::step, [0, 1, 2] if both.shape[-1] in (3, 4) else [0, 0, 0]]
    low, high = float(rows.min()), float(rows.max())
    levels = np.clip((both - low) / (high - low or 1) * 255, 0, 255).round()
    beside = np.concatenate([levels[:, 0], levels[:, 1]], axis=2)
    pixels = np.pad(beside, [(0, 0)] * 3 + [(0, 1)], constant_values=255).astype(np.uint8)
    return {
        "height": pixels.shape[1],
        "width": pixels.shape[2],
        "pairs": [base64.b64encode(each.tobytes()).decode() for each in pixels],
    }
