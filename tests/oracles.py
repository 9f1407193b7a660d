"""Data, and float64 NumPy references that share no code with the product."""

import numpy as np

METRICS = ("cosine", "dot", "euclidean")


def clustered(count, width, seed=0, dtype=np.float32):
    """Clusters with a falling spectrum. Any seed draws from the same distribution."""
    fixed, rng = np.random.default_rng(width), np.random.default_rng(seed)
    turn = np.linalg.qr(fixed.standard_normal((width, width)))[0]
    centres = fixed.standard_normal((30, width))
    rows = centres[rng.integers(30, size=count)] + rng.standard_normal((count, width))
    return ((rows / np.sqrt(1 + np.arange(width))) @ turn).astype(dtype)


def unit(rows):
    rows = np.asarray(rows, np.float64)
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def scores(rows, queries, metric):
    rows, queries = np.asarray(rows, np.float64), np.asarray(queries, np.float64)
    if metric == "euclidean":
        return np.array([np.linalg.norm(rows - query, axis=1) for query in queries])
    return unit(queries) @ unit(rows).T if metric == "cosine" else queries @ rows.T


def neighbours(rows, queries, metric, k=10):
    table = scores(rows, queries, metric)
    order = np.argsort(table if metric == "euclidean" else -table, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(table, order, 1)


def recall(found, truth):
    return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()


def read_levels(arrays, code):
    """One row's levels, bit by bit, as docs/format.md describes them."""
    bits = arrays["bits"].astype(int)
    stream = iter(np.unpackbits(code, bitorder="little").tolist())
    stored, planes = np.zeros(len(bits), int), np.zeros(len(bits) // 16, int)
    for group in arrays["fields"].tolist():
        for direction in range(16 * group, 16 * group + 16):
            if bits[direction] > planes[group]:
                stored[direction] = 2 * stored[direction] + next(stream)
        planes[group] += 1
    state, numbers = 0, []
    for value in stored.tolist():
        numbers.append(2 * value + (state & 1))
        state = (state ^ (0o515 * (state & 1)) ^ (0o362 * (value & 1))) >> 1
    u = (np.array(numbers) + 0.5) / 2.0**bits - 1
    return u * (arrays["linear"] + arrays["quintic"] * u**4)


def read_heads(heads, cells):
    """Each row's levels, gain and bias in a fast index, as docs/format.md describes them."""
    starts = np.concatenate([[0], np.cumsum(-(-np.bincount(cells) // 16))]) * 16
    slots = np.array([starts[c] + np.sum(cells[:row] == c) for row, c in enumerate(cells)])
    words = heads[slots // 16, :, slots % 16]
    halves = np.concatenate([words[:, :-2] & 15, words[:, :-2] >> 4], axis=2)
    gains, biases = words[:, -2:].copy().view("<f4")[..., 0].T
    return halves.reshape(len(cells), -1) - 7.5, gains, biases


def least_trellis_error(arrays, values):
    """The least weighted error of any path, by dynamic programming over every level."""
    costs, states = np.where(np.arange(256) == 0, 0, np.inf), np.arange(256)
    for i in np.flatnonzero(arrays["bits"]):
        count = 2 << int(arrays["bits"][i])
        u = (np.arange(count) + 0.5) / (count / 2) - 1
        levels = u * (arrays["linear"][i] + arrays["quintic"][i] * u**4)
        errors = (arrays["importance"][i] * (values[i] - levels) ** 2).reshape(-1, 4).min(axis=0)
        after = np.full(256, np.inf)
        for low in (0, 1):
            reached = (states ^ (0o515 * (states & 1)) ^ (0o362 * low)) >> 1
            np.minimum.at(after, reached, costs + errors[2 * low + (states & 1)])
        costs = after
    return costs.min()
