"""Hierarchies of points in Euclidean space, in memory linear in their number.

A tree of boxes over rounded coordinates rules out most pairs under a proven bound. The pairs
that it cannot rule out are measured exactly.
"""
