"""Finding the documents in a folder, and reading their text, headings and pages."""
