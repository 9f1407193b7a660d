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
# A dict from columns of metadata to values, or to operators with values. `as_condition` checks it.
WhereLike: TypeAlias = Any
# What `json` writes and reads: the settings in a saved file's header, and what `--json` prints.
Json: TypeAlias = Any
# What an estimator takes: `VectorsLike`, and for some a sparse matrix, images or texts. Its
# `transform` gives `Vectors` for `Vectors` or a path, and otherwise an array.
DataLike: TypeAlias = Any
# Strings, a table, or the path of a table, a text file or a folder. `text_batches` checks it.
TextsLike: TypeAlias = Any
# A path, or an iterable of paths, of texts or of lists of tokens. `running_text` checks it.
CorpusLike: TypeAlias = Any
# A column's name, a label for each row, or a dict by key. `classes_of` checks it.
LabelsLike: TypeAlias = Any
# "auto", a name such as "cuda:0", or a `torch.device`. `torch_device` checks it.
DeviceLike: TypeAlias = Any
# An integer, a NumPy `RandomState` or None. `seed_from` checks it.
SeedLike: TypeAlias = Any
# A `torch.nn.Module` with the parts that its learner names. `Learner` checks it.
ModuleLike: TypeAlias = Any
# An index, a model or an alignment, or the path of one: its file says which.
SavedLike: TypeAlias = Any
# `VectorsLike`, `SavedLike` or a result. `report` checks it.
SubjectLike: TypeAlias = Any
# Pairs of keys, a dict from a key to one or several, or the path of a dictionary.
PairsLike: TypeAlias = Any
