"""What the card can do at best."""

from typing import NamedTuple

import numpy as np

from bench.gpu.card import Card, best_seconds
from bench.model import Inputs


class Ceilings(NamedTuple):
    """Bytes or floating-point operations a second. A copy counts both reading and writing."""

    copy: float
    upload: float
    float32_product: float
    float64_product: float

    def __str__(self) -> str:
        return (
            f"copy {self.copy / 1e9:,.0f} GB/s, pinned upload {self.upload / 1e9:.1f} GB/s, "
            f"matrix product {self.float32_product / 1e12:.3g} TFLOP/s in float32 and "
            f"{self.float64_product / 1e12:.3g} in float64"
        )

    def cdist_floor(self, n_rows: int, n_features: int) -> float:
        """Seconds to write float32 distances, or to do their two instructions for each feature."""
        instructions_a_second = self.float32_product / 2
        return n_rows**2 * max(4 / self.copy, 2 * n_features / instructions_a_second)


def measure_ceilings(card: Card, inputs: Inputs) -> Ceilings:
    gpu = card.open().gpu
    cells = gpu.pinned((inputs.rows(1 << 27),), np.dtype(np.float32))
    cells[:] = 1
    source, target = gpu.upload(cells), gpu.empty(cells.shape, gpu.xp.float32)

    def copy() -> None:
        for _ in range(10):
            target[...] = source

    def product(side: int, dtype: type) -> float:
        square = gpu.upload(inputs.rng().standard_normal((side, side), dtype))
        return 2 * side**3 / best_seconds(lambda: square @ square, gpu.wait)

    return Ceilings(
        20 * cells.nbytes / best_seconds(copy, gpu.wait),
        cells.nbytes / best_seconds(lambda: gpu.send(cells, target), gpu.wait),
        product(inputs.rows(8192), np.float32),
        product(inputs.rows(4096), np.float64),
    )
