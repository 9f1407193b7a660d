"""The lab: a page that teaches PCA by turning a line, and a plane, through a cloud of points."""

from __future__ import annotations

import numpy as np

from .._core.accepted import Json, PathLike
from .._core.blocks import sample_rows, take
from .._core.errors import InputError, listing, notify
from .._core.results import short
from .._core.vectors import Vectors, same_rows
from .._geometry.pairs import all_rows, joint_moments
from .page import check_suffix, write_page

_DRAWN = 300  # More points show the cloud better, and make turning the line slower.
_LOPSIDED = 20  # Past this ratio of spreads, we advise standardising. Less advises it more often.


def sample_cloud() -> Vectors:
    """Return a cloud of points that is tilted and away from the origin, so centring matters."""
    rng = np.random.default_rng(3)
    points = rng.standard_normal((40, 2)) * [1.7, 0.55] @ [[0.8, -0.6], [0.6, 0.8]] + [3.5, 3]
    heights = points @ [0.7, 0.6] + rng.normal(0, 0.15, 40) - 2
    return Vectors(np.column_stack([points, heights]).round(2))


def write_lab(vectors: Vectors, path: PathLike, standardize: bool) -> None:
    """Write the page. The line is for the first two columns, and the plane for any first three.

    The page draws a sample of the rows, but its mean and scatter matrix come from all of them.
    """
    check_suffix(path)
    if (width := vectors.matrix.shape[1]) < 2:
        raise InputError(
            "There is one numeric column; the lab needs two. Name them with --columns."
        )
    names = (vectors.origin.features or ["x", "y", "z"])[: min(width, 3)]
    if width > 3:
        notify(
            f"The lab uses the first three of {width:,} columns ({listing(names)}). Choose others "
            "with --columns."
        )
    side = all_rows(same_rows(vectors, vectors.matrix[:, :3]), "The columns")
    moments = joint_moments(side)
    spreads = np.sqrt(moments.column_squares / (len(side) - 1))
    if not spreads[:2].any():
        raise InputError("All the points are the same; the lab needs a cloud.")
    scale = np.where(spreads > 0, spreads, 1) if standardize else np.ones(len(names))
    if not standardize and spreads.max() > _LOPSIDED * spreads.min() > 0:
        notify(
            "One column spreads far more than another, so the cloud will look like a line. Try "
            "--standardize."
        )
    origin = moments.mean if standardize else np.zeros(len(names))
    unit = " (standard deviations)" if standardize else ""
    drawn, scatter = sample_rows(len(side), _DRAWN), moments.scatter / np.outer(scale, scale)
    points = (take(side.vectors.matrix, drawn) - origin) / scale
    mean = (moments.mean - origin) / scale
    cloud = {
        "names": [short(name, 30) + unit for name in names[:2]],
        "keys": [short(key) for key in side[drawn].keys().tolist()],
        "points": points[:, :2].tolist(),
        "count": len(side),
        "mean": mean[:2].tolist(),
        "scatter": scatter[:2, :2].tolist(),
    }
    space = _in_three_dimensions(names, points - mean, scatter) if width > 2 else None
    write_page(path, "lab.html", title="The best line through a cloud", cloud=cloud, space=space)


def _in_three_dimensions(
    names: list[str], centred: np.ndarray, scatter: np.ndarray
) -> dict[str, Json]:
    return {
        "names": [short(name, 16) for name in names],
        "points": centred.tolist(),
        "scatter": scatter.tolist(),
        "best": np.linalg.eigh(scatter)[1][:, 0].tolist(),  # the normal of the best plane
    }
