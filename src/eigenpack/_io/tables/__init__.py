"""Formats with named columns, and the way from their columns to vectors, keys and metadata."""
