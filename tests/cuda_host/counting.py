"""Count what a job asks of the device, and how often the host waits for it."""

from collections import Counter

import numpy as np

from cuda_host.emulator import HostBackend
from gpuclust_kernels.cuda_backend.filtering import TILE


class CountingBackend(HostBackend):
    """`launches` and `pairs` go by kernel. `waits` and `bytes` need `watch_transfers`."""

    def __init__(self):
        super().__init__()
        self.launches, self.pairs, self.waits, self.bytes = Counter(), Counter(), 0, 0
        run = self.gpu.run

        def counted(kernel, n_blocks, arguments, times):
            self.launches[kernel.name] += times
            self.pairs[kernel.name] += times * int(pairs_in(kernel.name, arguments))
            run(kernel, n_blocks, arguments, times)

        self.gpu.run = counted

    def watch_transfers(self, monkeypatch):
        def watch(owner, name, size):
            def counted(array, *arguments, **options):
                self.waits, self.bytes = self.waits + 1, self.bytes + size(array._array)
                return original(array, *arguments, **options)

            original = getattr(owner, name)
            monkeypatch.setattr(owner, name, counted)

        array_type = type(self.gpu.arange(1))
        for name in ("__dlpack__", "__int__", "__float__", "__bool__"):
            watch(array_type, name, lambda array: array.nbytes)
        watch(self.xp, "nonzero", lambda array: 8)


def pairs_in(name, arguments):
    if name == "screen_points":
        first, stop, n_targets, marks = (arguments[index] for index in (3, 4, 9, 14))
        if hasattr(marks, "_array"):
            return np.unpackbits(marks._array.view(np.uint8)).sum() * TILE.queries * TILE.targets
        return (stop - first) * n_targets
    if name == "screen_products":
        return (arguments[4] - arguments[3]) * arguments[8]
    if name in ("nearest_centroids", "nearest_in_matrix", "nearest_rows"):
        return (arguments[-10] - arguments[-11]) * arguments[-8]
    if name == "merge_rows":
        return arguments[4] * arguments[8]
    return arguments[-12] if name.startswith("greedy") else 0
