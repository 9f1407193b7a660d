"""What users hold: rows with keys and metadata, searched, changed and saved."""
