"""A collection: rows in SQLite, and an index of them that keeps itself up."""
