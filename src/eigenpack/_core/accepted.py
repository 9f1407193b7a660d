"""What users may pass in. Each is checked at the door, and has a plain type from there on."""

from typing import Any, TypeAlias

# An array, nested lists, a tensor or a Dask array. `as_array` and `as_matrix` check it.
MatrixLike: TypeAlias = Any
# That, or Vectors, a path, a table in memory, an index or a model of words. `as_vectors` checks it.
VectorsLike: TypeAlias = Any
# A key or a sequence of them: strings or integers. `as_keys` checks it.
KeysLike: TypeAlias = Any
# A table, a data frame, a dict of columns or a dict for each row. `as_metadata` checks it.
MetadataLike: TypeAlias = Any
# A dict from columns of metadata to values, or to operators with values. `as_tests` checks it.
WhereLike: TypeAlias = Any
# What `json` writes and reads: the settings in a saved file's header, and what `--json` prints.
Json: TypeAlias = Any
