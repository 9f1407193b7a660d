"""Keeping a collection in step with a folder of documents."""
