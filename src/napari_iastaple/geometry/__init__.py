"""Runs, polygons, label images and votes."""
