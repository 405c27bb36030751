"""Hierarchies under any metric, or of given distances, without the matrix.

A cluster's row of distances is computed when the cluster is first reached, and dropped when it
is absorbed. Nothing is written down a column: a row catches up by replaying the merges it missed.
"""
