"""The ways in which rows are stored and searched."""
