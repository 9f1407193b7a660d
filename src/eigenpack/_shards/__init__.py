"""A collection in several index files, which a Dask cluster packs and searches."""
