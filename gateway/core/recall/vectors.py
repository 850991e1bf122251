"""Embeddings as sketches of a fixed, small size, and how close a question is to each.

A sketch is the signs of a vector after a fixed rotation. Sketches are part of the stored format.
"""

from collections.abc import Sequence
from functools import cache
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

BITS = 512
SKETCH = BITS // 8  # bytes. All zero for a message that has no text

_MOST_WEIGHED = 2048
_SAMPLE = 1024


def sketches_of(vectors: Sequence[Sequence[float]]) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(_rotated(vectors) > 0, axis=1)]


def closest(question: Sequence[float], sketches: bytes, most: int) -> dict[int, float]:
    """Indexes of sketches, with how far each stands out, in standard deviations.

    Models differ widely in what a given cosine means, but not in this.
    """
    rotated = _rotated([question])[0]
    words = np.frombuffer(sketches, np.uint64).reshape(-1, BITS // 64)
    present = np.flatnonzero(words[:, 0] | words[:, 1])
    if not len(present) or not rotated.any():
        return {}

    def weighed(indexes: NDArray[np.intp]) -> NDArray[np.float32]:
        bits = np.unpackbits(words[indexes].view(np.uint8), axis=1)
        return np.asarray(bits @ rotated, np.float32)

    usual = weighed(present[:: 1 + len(present) // _SAMPLE])
    if len(present) > _MOST_WEIGHED:  # counting the bits that differ is rougher, and much quicker
        differing = np.bitwise_count(words ^ np.packbits(rotated > 0).view(np.uint64))
        distances = np.einsum("ij->i", differing, dtype=np.uint16)[present]
        present = present[np.argpartition(distances, _MOST_WEIGHED)[:_MOST_WEIGHED]]
    # A sketch's own error is the least spread that there can be.
    spread = max(float(usual.std()), float(np.linalg.norm(rotated)) / 2)
    standing = (weighed(present) - np.median(usual)) / spread
    best = np.argsort(-standing, kind="stable")[:most]
    return dict(zip(present[best].tolist(), standing[best].tolist(), strict=True))


def _rotated(vectors: Sequence[Sequence[float]]) -> NDArray[np.float32]:
    """Random signs, then a Hadamard transform. Dimensions past `BITS` are folded in."""
    given = np.asarray(vectors, np.float32)
    count, size = given.shape
    flips = np.frombuffer(shake_128(b"turnkeep").digest(size), np.uint8) & 1
    padded = np.pad(np.where(flips, -given, given), ((0, 0), (0, -size % BITS)))
    rotated: NDArray[np.float32] = padded.reshape(count, -1, BITS).sum(axis=1) @ _hadamard()
    return rotated


@cache
def _hadamard() -> NDArray[np.float32]:
    indexes = np.arange(BITS)
    return np.where(np.bitwise_count(indexes[:, None] & indexes) & 1, -1, 1).astype(np.float32)
