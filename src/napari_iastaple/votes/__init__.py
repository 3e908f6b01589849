"""Outlines to sparse votes."""
