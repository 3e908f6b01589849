"""Results against references, and workers against results."""
