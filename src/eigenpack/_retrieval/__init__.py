"""Jobs that are built on search: embedding texts, duplicates, neighbour graphs and sweeps."""
