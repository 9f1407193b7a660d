"""Scoring searches against relevance judgements."""
