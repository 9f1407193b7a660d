"""Answering over HTTP, in a browser and to agents. It uses only the public API."""
