"""Formats that hold a matrix as raw numbers."""
