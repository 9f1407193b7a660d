"""Offline HTML pages: the report and the lab."""
