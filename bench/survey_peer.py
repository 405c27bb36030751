"""The least that an analyst would write: Ward, silhouettes for k = 2 to 10, and a dendrogram."""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.metrics import silhouette_score

source, picture = sys.argv[1:]
table = pd.read_csv(source, index_col=0)
X = ((table - table.mean()) / table.std()).fillna(0).to_numpy()
Z = hierarchy.linkage(X, "ward")
scores = {k: silhouette_score(X, hierarchy.fcluster(Z, k, "maxclust")) for k in range(2, 11)}
print(max(scores, key=scores.get))
hierarchy.dendrogram(Z, no_labels=True)
plt.savefig(picture)
