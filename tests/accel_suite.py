"""Run SciPy's and scikit-learn's installed tests under `gpuclust.accel`. All must pass.

python tests/accel_suite.py {faster,large,always} [pytest's options]
"""

import os
import sys

import pytest

from gpuclust import accel

MODULES = [
    "scipy.spatial.tests.test_distance",
    "scipy.cluster.tests.test_hierarchy",
    "sklearn.cluster.tests.test_birch",
    "sklearn.cluster.tests.test_bisect_k_means",
    "sklearn.cluster.tests.test_dbscan",
    "sklearn.cluster.tests.test_feature_agglomeration",
    "sklearn.cluster.tests.test_hdbscan",
    "sklearn.cluster.tests.test_hierarchical",
    "sklearn.cluster.tests.test_k_means",
    "sklearn.metrics.cluster.tests.test_unsupervised",
]

if __name__ == "__main__":
    when, *options = sys.argv[1:]
    accel.install(when)
    fixed = ["-q", "-c", os.devnull, "-p", "no:cacheprovider", "--disable-warnings"]
    status = pytest.main([*fixed, *options, "--pyargs", *MODULES])
    print(accel.report())
    sys.exit(status)
