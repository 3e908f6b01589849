"""Corrections to fused cells, and the order in which to visit them."""
