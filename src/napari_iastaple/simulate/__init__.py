"""Synthetic tissue and simulated workers."""
