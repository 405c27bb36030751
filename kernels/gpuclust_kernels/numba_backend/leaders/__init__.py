"""The leader method's loops, which skip the work that bounds show to be needless."""
