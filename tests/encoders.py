"""Encoders for tests, whose vector for a text is the same in every process."""

import functools
import zlib

import numpy as np

import eigenpack as ep


@functools.cache
def word_vector(word, width):
    return np.random.default_rng([zlib.crc32(word.encode()), width]).standard_normal(width)


def summed(texts, width=8):
    """The sum of each text's words' vectors, at unit length."""
    rows = np.array([sum(word_vector(w, width) for w in text.split() or [""]) for text in texts])
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def encoder(width):
    return ep.Encoder(functools.partial(summed, width=width), name=f"sums-{width}")
