"""The vectors and ids within a faiss index, of any kind that can give them back."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING

import numpy as np

from ..._core.blocks import spans
from ..._core.errors import InputError, listing, notify, require_package
from ..._core.keys import repeats
from ..._core.limits import check_shape
from ..._core.progress import track
from ..._core.vectors import Vectors
from ..source import READ_BYTES, RowSink, Source

if TYPE_CHECKING:
    import faiss

_limiting = threading.Lock()  # faiss has one limit for the whole process


def read(source: Source) -> Vectors:
    require_package("faiss", "faiss-cpu", source)
    if source.zipped:
        raise InputError(f"{source} is compressed as a whole. Unpack it first.")
    try:
        return _vectors(source, _open(source))
    except (RuntimeError, MemoryError, UnicodeError) as error:
        reason = re.sub(r"(?s)^Error in .*?:\d+: ", "", str(error))
        raise InputError(
            f"{source} is damaged, or is a faiss index that cannot give its vectors back: "
            f"{reason:.300}"
        ) from None


def _open(source: Source) -> faiss.Index:
    """Mapped, and with no list in it believed to be longer than the file."""
    import faiss

    if "set_deserialization_vector_byte_limit" not in dir(faiss):
        raise ModuleNotFoundError(
            f"Reading {source} needs a newer faiss. Install it with: pip install -U faiss-cpu"
        )
    with source.open() as stream:
        opener = faiss.read_index_binary if stream.read(2) == b"IB" else faiss.read_index
    flags = faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY | faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE
    limits = faiss.get_deserialization_vector_byte_limit(), faiss.get_deserialization_loop_limit()
    with _limiting:
        faiss.set_deserialization_vector_byte_limit(size := source.path.stat().st_size)
        faiss.set_deserialization_loop_limit(size)
        try:
            return opener(str(source.path), flags)
        finally:
            faiss.set_deserialization_vector_byte_limit(limits[0])
            faiss.set_deserialization_loop_limit(limits[1])


def _vectors(source: Source, outer: faiss.Index) -> Vectors:
    import faiss

    check_shape(outer.ntotal, outer.d, str(source))
    if outer.ntotal > 8 * source.path.stat().st_size:
        raise InputError(f"{source}: the header says {outer.ntotal:,} rows, which it cannot hold.")
    binary = isinstance(outer, faiss.IndexBinary)
    transforms, index, ids = _layers(outer)
    inverted = isinstance(index, faiss.IndexIVF | faiss.IndexBinaryIVF)
    held = _listed_ids(source, index) if inverted else np.arange(index.ntotal)
    if len(held) != outer.ntotal or (
        ids is not None and not np.array_equal(held, np.arange(len(ids)))
    ):
        raise RuntimeError("its ids and its rows differ in number")
    ids = held if ids is None else ids
    if len(again := repeats(ids)) and source.options.key is not False:
        raise InputError(
            f"{source}: {len(again):,} id(s) repeat: {listing(ids[again])}. Number the rows with "
            "key=False (--no-key)."
        )
    sink, parts = RowSink(source), spans(len(held), outer.d, READ_BYTES // 4)
    for part in track(parts, "Reading", len(parts)):
        if binary:
            codes = np.stack([index.reconstruct(key) for key in held[part].tolist()])
            sink.append(np.unpackbits(codes, axis=1))
            continue
        block = index.reconstruct_batch(held[part])
        for transform in reversed(transforms):
            block = transform.reverse_transform(block)
        sink.append(block)
    numbered = source.options.key is False or np.array_equal(ids, np.arange(len(ids)))
    vectors = Vectors(sink.matrix(), keys=None if numbered else ids)
    vectors.origin.metric = (
        "dot" if outer.metric_type == faiss.METRIC_INNER_PRODUCT else "euclidean"
    )
    whole = isinstance(index, faiss.IndexFlat | faiss.IndexIVFFlat) or binary
    if not whole or any(each.d_out < each.d_in for each in transforms):
        vectors.origin.lossy = True
        notify(
            f"{source} keeps only codes of its vectors ({type(index).__name__}), so these are "
            "near the originals, and not the same. Use the originals if you have them."
        )
    return vectors


def _layers(
    index: faiss.Index,
) -> tuple[list[faiss.VectorTransform], faiss.Index, np.ndarray | None]:
    """What is done to a vector on its way in, the index that then holds it, and any ids."""
    import faiss

    transforms, ids = [], None
    cast = (
        faiss.downcast_IndexBinary if isinstance(index, faiss.IndexBinary) else faiss.downcast_index
    )
    while True:
        if isinstance(index, faiss.IndexIDMap | faiss.IndexBinaryIDMap):
            ids, inner = faiss.vector_to_array(index.id_map), index.index
        elif isinstance(index, faiss.IndexPreTransform):
            transforms += [index.chain.at(place) for place in range(index.chain.size())]
            inner = index.index
        elif isinstance(index, faiss.IndexRefine):
            inner = index.refine_index
        elif isinstance(index, faiss.IndexHNSW | faiss.IndexNSG | faiss.IndexBinaryHNSW):
            inner = index.storage
        else:
            return transforms, index, ids
        if inner is None:
            raise RuntimeError("it was saved without them")
        index = cast(inner)


def _listed_ids(source: Source, index: faiss.IndexIVF) -> np.ndarray:
    """Of an inverted file, in rising order. It is made ready to look them up."""
    import faiss

    lists = index.invlists
    if lists is None:
        raise RuntimeError("it was saved without them")
    sizes = {n: size for n in range(lists.nlist) if (size := lists.list_size(n))}
    each = [faiss.rev_swig_ptr(lists.get_ids(n), size) for n, size in sizes.items()]
    ids = np.sort(np.concatenate([np.empty(0, np.int64), *each]))
    if len(again := repeats(ids)):
        raise InputError(
            f"{source}: its ids repeat, so faiss cannot tell their rows apart: "
            f"{listing(ids[again])}."
        )
    index.set_direct_map_type(faiss.DirectMap.Hashtable)
    return ids
