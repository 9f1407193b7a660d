"""Formats of word vectors."""
