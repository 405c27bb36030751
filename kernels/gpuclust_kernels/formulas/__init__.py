"""Arithmetic written once, as pure functions of an array namespace `xp`.

The array backend calls a formula on arrays. The numba and CUDA backends call it on symbols
(see `tracing`) and compile what it did into their loops.
"""
