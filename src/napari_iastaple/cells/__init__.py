"""Masks to cells, and cells to walls, outlines and neighbours."""
