"""Judge a clustering, choose the number of clusters, and describe them."""

from gpuclust.validate.agreement import CrossTable, adjusted_rand, cross_table
from gpuclust.validate.choosing import Candidate, ClusterCount, choose_k
from gpuclust.validate.profiles import Profile, Trait, profile
from gpuclust.validate.resampling import stability
from gpuclust.validate.scatter import calinski_harabasz, davies_bouldin, variance_explained
from gpuclust.validate.silhouettes import silhouette, silhouette_by_cluster, silhouette_samples

__all__ = [
    "Candidate",
    "ClusterCount",
    "CrossTable",
    "Profile",
    "Trait",
    "adjusted_rand",
    "calinski_harabasz",
    "choose_k",
    "cross_table",
    "davies_bouldin",
    "profile",
    "silhouette",
    "silhouette_by_cluster",
    "silhouette_samples",
    "stability",
    "variance_explained",
]
