"""Tell square tables of distances and similarities from observations."""

from gpuclust._measuring.matrices import completed, looks_like_distances, rounding_of
from gpuclust_kernels.runtime import Array, is_sparse, namespace_of


def square_of(X: Array) -> str | None:
    """Say "distance" or "similarity" if X looks like such a matrix, or like one triangle of it."""
    xp, n = namespace_of(X), X.shape[0]
    if is_sparse(X) or n < 3 or X.shape[1] != n or not xp.isdtype(X.dtype, "real floating"):
        return None
    whole = completed(X)
    if whole is not X and is_triangle_by_chance(whole):
        return None
    if looks_like_distances(whole):
        return "distance"
    return "similarity" if looks_like_similarities(whole) else None


def refuse_square(X: Array, name: str) -> None:
    """For observations whose metric the caller did not name."""
    remedy = 'Name a metric such as "euclidean" if its rows are observations.'
    if is_sparse(X) and X.shape[0] == X.shape[1] > 2:
        raise ValueError(
            f"{name} is sparse and square, so it may be a graph of distances. Those need "
            f'metric="precomputed", in a function that takes sparse distances. {remedy}'
        )
    if kind := square_of(X):
        raise ValueError(f"{doubt_about_square(kind, name)} {remedy}")


def is_triangle_by_chance(whole: Array) -> bool:
    """A few cells may lie on one side of the diagonal, and so do sorted answers of yes and no."""
    xp = namespace_of(whole)
    is_thin = 2 * int(xp.count_nonzero(whole)) <= whole.shape[0] ** 2
    return is_thin or bool(xp.all((whole == 0) | (whole == 1)))


def looks_like_similarities(S: Array) -> bool:
    """Symmetric, with one value on the diagonal, or with one that bounds the rest as in X @ X.T."""
    xp = namespace_of(S)
    low, high = float(xp.min(S[0, :])), float(xp.max(S[0, :]))
    # Far from 0, as dates are, all cells may agree up to rounding.
    slack = min(rounding_of(S) * max(-low, high), (high - low) / 100)
    for a, b in (S[0, :], S[:, 0]), (S, S.T):  # The first row rules out nearly all observations.
        if not xp.all(xp.abs(a - b) <= slack):
            return False
    is_own = xp.eye(S.shape[0], dtype=xp.bool, device=S.device)
    if xp.all(is_own | (S[0, 1] == S)):  # Such as the corners of a simplex.
        return False
    own = xp.abs(S[is_own])
    is_bounded = xp.all(xp.abs(S) <= xp.sqrt(own[:, None]) * xp.sqrt(own) + slack)
    return bool(is_bounded or xp.max(own) - xp.min(own) <= slack)


def doubt_about_square(kind: str, name: str) -> str:
    """Say what `square_of` has recognised, and how to pass it."""
    advice = 'Pass metric="precomputed" if it is one'
    if kind == "similarity":
        advice = (
            'If it is one, fill both triangles, and pass metric="precomputed" with distances such '
            f"as (s + s[:, None]) / 2 - {name}, where s is numpy.diag({name})"
        )
    return f"{name} looks like a square {kind} matrix. {advice}."
