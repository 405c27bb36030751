"""The reference versions of the leader method's primitives and loops."""
