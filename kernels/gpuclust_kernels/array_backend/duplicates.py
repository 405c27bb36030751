"""Find equal rows."""

from typing import Any

import numpy as np

from gpuclust_kernels.runtime import Array, HostArray, spans, to_host

CELLS_PER_PART = 1 << 17


def first_copies(
    xp: Any, blocks: tuple[Array, ...], cells_per_part: int = CELLS_PER_PART
) -> HostArray | None:
    """Each row's first equal row, or None if all differ. `xp` is NumPy or CuPy."""
    if (found := equal_hashes(xp, hash_rows(xp, blocks, cells_per_part))) is None:
        return None
    firsts, suspects = found
    for block in blocks:  # Rows that merely share a hash stay apart.
        for span in spans(len(suspects), cells_per_part // max(block.shape[1], 1)):
            rows = suspects[span]
            differ = (block[xp.asarray(rows)] != block[xp.asarray(firsts[rows])]).any(axis=1)
            strangers = rows[to_host(differ)]
            firsts[strangers] = strangers
    return firsts


def first_sparse_copies(X: Any) -> HostArray | None:
    words = X.data.astype(np.float64).view(np.uint64) + X.indices.astype(np.uint64)
    for shift in 32, 29, 32:
        words ^= words >> np.uint64(shift)
        words *= X.indices.astype(np.uint64) * np.uint64(2) + np.uint64(0x9E3779B97F4A7C15)
    running = np.concatenate([np.zeros(1, np.uint64), words.cumsum()])
    if (found := equal_hashes(np, np.diff(running[X.indptr]))) is None:
        return None
    firsts, suspects = found
    strangers = suspects[np.diff((X[suspects] != X[firsts[suspects]]).indptr) > 0]
    firsts[strangers] = strangers
    return firsts


def equal_hashes(xp: Any, hashes: Array) -> tuple[HostArray, HostArray] | None:
    """Each row's first with its hash, and the rows that share one."""
    ordered = xp.sort(hashes)
    repeated = to_host(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return None
    hashes = to_host(hashes)
    suspects = np.flatnonzero(np.isin(hashes, repeated))
    _, first, group = np.unique(hashes[suspects], return_index=True, return_inverse=True)
    firsts = np.arange(len(hashes))
    firsts[suspects] = suspects[first[group]]
    return firsts, suspects


def hash_rows(xp: Any, blocks: tuple[Array, ...], cells_per_part: int) -> Array:
    hashes = xp.zeros(blocks[0].shape[0], dtype=np.uint64)
    random = np.random.default_rng(0)
    for block in blocks:
        factors = xp.asarray(random.integers(1 << 64, size=block.shape[1], dtype=np.uint64) | 1)
        parts = spans(len(hashes), cells_per_part // max(block.shape[1], 1))
        # NumPy is slow to broadcast along narrow rows.
        factors = np.tile(factors, (parts[0].stop, 1)) if xp is np else factors[None, :]
        for span in parts:
            cells = block[span] + 0  # Adding 0 turns -0.0 into 0.0.
            words = cells.view(f"u{cells.itemsize}").astype(np.uint64, copy=False)
            words ^= words >> np.uint64(32)  # Round numbers differ only in their high bits.
            words *= factors[: len(words)]
            words ^= words >> np.uint64(29)
            words *= factors[: len(words)]
            hashes[span] += xp.einsum("ij->i", words)  # A matrix product would need cuBLAS.
    return hashes
