"""Aligning, comparing and evaluating embedding spaces."""
