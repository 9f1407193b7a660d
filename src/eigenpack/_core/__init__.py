"""What every part shares: vectors, errors, blocks of rows and the saved-file container."""
