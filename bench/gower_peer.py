"""gower-exp, which starts numba's threads on import, on the layer that survives a fork."""

import importlib

import numba

numba.config.THREADING_LAYER = "workqueue"
gower_matrix = importlib.import_module("gower_exp").gower_matrix
