"""Packing vectors into an index, and searching it."""
