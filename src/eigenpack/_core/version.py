"""The release's number, which pyproject.toml has too."""

__version__ = "0.3.0"
