"""Sparse rows: an inverted index fills their tiles of distances."""
