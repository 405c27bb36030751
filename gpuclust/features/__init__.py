"""Choose the features to cluster on, and weigh them."""

from gpuclust.features.capacity import CapacitySelection, hellwig_capacity
from gpuclust.features.correlation import FeatureMatrix, feature_distances
from gpuclust.features.groups import (
    GroupSelection,
    ParametricSelection,
    hellwig_parametric,
    representatives,
)
from gpuclust.features.selection import Selection
from gpuclust.features.variation import variation_filter
from gpuclust.features.weights import (
    correlation_weights,
    expert_weights,
    point_weights,
    rank_weights,
    structure_weights,
    variability_weights,
)

__all__ = [
    "CapacitySelection",
    "FeatureMatrix",
    "GroupSelection",
    "ParametricSelection",
    "Selection",
    "correlation_weights",
    "expert_weights",
    "feature_distances",
    "hellwig_capacity",
    "hellwig_parametric",
    "point_weights",
    "rank_weights",
    "representatives",
    "structure_weights",
    "variability_weights",
    "variation_filter",
]
