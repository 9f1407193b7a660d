"""Dividing points into topics, as the communities of their neighbour graph."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._core.blocks import sample_rows, take
from .groups import Groups
from .louvain import cut_share, links_of, louvain, modularity
from .study import COARSE_COMPONENTS, NEIGHBOURS, Study, graph_of

# Where few links need be cut, modularity also cuts smooth groups into pieces. So the resolution is
# this many times the share that it cuts at a resolution of 1, within the limits below.
_RESOLUTION_A_CUT = 4
_RESOLUTIONS = 0.3, 1.5
_FINE = 3.0  # At this resolution, even small groups are found.
_FINER = 1.4  # To reach a given count, the resolution is multiplied by this at each try.
_LEAST_SHARE = 0.002  # A group with a smaller share of the points joins another.
_FEWEST = 5  # So does a group with fewer points than this.
_NO_DIP = 0.8  # No gap parts two groups if the density between is this share of that at an end.
_FAINT = 0.5  # Under this modularity, even the gaps between groups may be chance.
_CHOOSING_POINTS = 10_000  # This many points choose the codes' width. More are surer, but slow.
_CLOUD_POINTS = 2000  # This many are compared with a round cloud, with the same trade.
_CLOUD_LIKENESS = 0.85  # They are one if 1 - modularity is at least this share of the cloud's.


def groups_of(study: Study, count: int | None = None) -> np.ndarray:
    """Return each point's group. Their number is chosen, unless `count` gives it."""
    if len(study.points) == 1:
        return np.zeros(1, np.int64)
    links = _links(codes := _clearest(study.codes))
    fewest = max(_FEWEST, _LEAST_SHARE * len(codes))
    if count is not None:
        return _so_many(codes, links, count, min(fewest, len(codes) / count / _FEWEST))
    if modularity(links, first := louvain(links, 1)) < _FAINT and _is_one_cloud(codes):
        return np.zeros(len(codes), np.int64)
    resolution = np.clip(_RESOLUTION_A_CUT * cut_share(links, first), *_RESOLUTIONS)
    parts = louvain(links, float(resolution)) * len(codes) + _islands(codes, links)
    groups = Groups(codes, links, np.unique(parts, return_inverse=True)[1])
    while len(groups.alive) > 1 and groups.sizes[groups.alive].min() < fewest:
        groups.absorb_smallest()
    labels = groups.labels()
    wholes = _joined_without_gaps(groups)
    for whole in range(wholes.max() + 1):
        (points,) = (wholes == whole).nonzero()
        if np.ptp(labels[points]) and _is_one_cloud(take(codes, points)):
            labels[points] = labels[points[0]]
    return np.unique(labels, return_inverse=True)[1]


def _clearest(codes: np.ndarray) -> np.ndarray:
    """Return the leading codes or all, whichever divide better.

    Later components mostly hold detail that blurs the topics, such as a text's wording. But it
    takes many to part hundreds of classes.
    """
    if codes.shape[1] <= COARSE_COMPONENTS:
        return codes
    some = codes[sample_rows(len(codes), _CHOOSING_POINTS)]
    is_coarse = _best_modularity(some[:, :COARSE_COMPONENTS]) >= _best_modularity(some)
    return np.ascontiguousarray(codes[:, :COARSE_COMPONENTS]) if is_coarse else codes


def _best_modularity(codes: np.ndarray) -> float:
    links = _links(np.ascontiguousarray(codes))
    return modularity(links, louvain(links, 1))


def _links(codes: np.ndarray) -> sparse.csr_array:
    return links_of(graph_of(codes, min(NEIGHBOURS, round(len(codes) ** 0.5))).near)


def _islands(codes: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """Number the parts of the graph that scarcely touch. Modularity would join small ones."""
    labels = louvain(links, _FINE)
    pairs, count = (
        np.reshape(Groups(codes, links, labels).linked_pairs(), (-1, 2)),
        labels.max() + 1,
    )
    touching = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T.astype(int))), (count, count))
    return np.asarray(connected_components(touching, directed=False)[1][labels])


def _so_many(codes: np.ndarray, links: sparse.csr_array, count: int, fewest: float) -> np.ndarray:
    labels = louvain(links, resolution := _RESOLUTIONS[0])
    while np.count_nonzero(np.bincount(labels) >= fewest) < count:
        if labels.max() + 1 >= min(_FEWEST * count, len(labels)):
            fewest = 0  # The groups are many but small, so even the smallest must count.
        else:
            labels = louvain(links, resolution := resolution * _FINER)
    groups = Groups(codes, links, labels)
    while len(alive := groups.alive) > count:
        if groups.sizes[alive].min() >= fewest and (affinities := groups.affinities()).any():
            groups.join(*divmod(int(affinities.argmax()), len(affinities)))
        else:
            groups.absorb_smallest()
    return groups.labels()


def _joined_without_gaps(groups: Groups) -> np.ndarray:
    densities: dict[tuple[int, int], float] = {}
    while pairs := groups.linked_pairs():
        densities |= {pair: groups.lowest_density(*pair) for pair in pairs if pair not in densities}
        if densities[best := max(pairs, key=densities.__getitem__)] < _NO_DIP:
            break
        groups.join(*best)
        densities = {pair: value for pair, value in densities.items() if not {*pair} & {*best}}
    return groups.labels()


def _is_one_cloud(codes: np.ndarray) -> bool:
    """Return whether the points divide no better than normal noise of the same spread does.

    Real topics often have no gap between them, so the lack of one does not settle it.
    """
    points = codes[sample_rows(len(codes), _CLOUD_POINTS)]
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    cloud = np.random.default_rng(0).standard_normal((len(points), len(spreads))) * spreads
    return 1 - _best_modularity(points) >= _CLOUD_LIKENESS * (1 - _best_modularity(cloud))
