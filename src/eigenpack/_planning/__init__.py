"""Measuring recall, and choosing a size and an effort by it."""
