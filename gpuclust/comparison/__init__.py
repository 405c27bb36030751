"""Check that the backends agree."""
