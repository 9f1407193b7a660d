"""Keyword search: the words of a text, their postings, and BM25 scores."""
