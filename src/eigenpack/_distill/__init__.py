"""Compressing an embedding model into a table with a row for each token."""
