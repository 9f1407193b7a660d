"""The process that takes the vectors out of a faiss index, and leaves them in a folder."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

import faiss
import numpy as np

from ..._core.blocks import spans
from ..._core.limits import check_shape
from ..source import READ_BYTES
from .faiss import IDS, REPORT, ROWS


def main(path: Path, folder: Path) -> None:
    try:
        report = _unpack(path, folder)
    except (RuntimeError, MemoryError, ValueError) as error:
        report = {"fault": re.sub(r"(?s)^Error in .*?:\d+: ", "", str(error))[:300]}
    (folder / REPORT).write_text(json.dumps(report))


def _open(path: Path) -> faiss.Index:
    """Mapped, and with no list in it believed to be longer than the file."""
    if "set_deserialization_vector_byte_limit" not in dir(faiss):
        raise RuntimeError("this faiss is too old. Install a newer one: pip install -U faiss-cpu")
    faiss.set_deserialization_vector_byte_limit(path.stat().st_size)
    faiss.set_deserialization_loop_limit(path.stat().st_size)
    with open(path, "rb") as stream:
        opener = faiss.read_index_binary if stream.read(2) == b"IB" else faiss.read_index
    return opener(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)


def _unpack(path: Path, folder: Path) -> dict[str, object]:
    outer = _open(path)
    check_shape(outer.ntotal, outer.d, "its header")
    if outer.ntotal > 8 * path.stat().st_size:
        raise RuntimeError(f"its header says {outer.ntotal:,} rows, which it cannot hold")
    binary = isinstance(outer, faiss.IndexBinary)
    transforms, index, ids = _layers(outer)
    inverted = isinstance(index, faiss.IndexIVF | faiss.IndexBinaryIVF)
    held = _listed_ids(index) if inverted else np.arange(index.ntotal)
    mapped = ids is None or np.array_equal(held, np.arange(len(ids)))
    if len(held) != outer.ntotal or not mapped:
        raise RuntimeError("its ids and its rows differ in number")
    np.save(folder / IDS, held if ids is None else ids)
    with open(folder / ROWS, "wb") as stream:
        for part in spans(len(held), outer.d, READ_BYTES // 4):
            if binary:
                codes = np.stack([index.reconstruct(key) for key in held[part].tolist()])
                block = np.unpackbits(codes, axis=1)
            else:
                block = index.reconstruct_batch(held[part])
            for transform in reversed(transforms):
                block = transform.reverse_transform(block)
            stream.write(block.tobytes())
    whole = binary or isinstance(index, faiss.IndexFlat | faiss.IndexIVFFlat)
    whole = whole and all(each.d_out >= each.d_in for each in transforms)
    return {
        "width": outer.d,
        "type": "u1" if binary else "f4",
        "metric": "dot" if outer.metric_type == faiss.METRIC_INNER_PRODUCT else "euclidean",
        "codes": None if whole else type(index).__name__,
    }


def _layers(
    index: faiss.Index,
) -> tuple[list[faiss.VectorTransform], faiss.Index, np.ndarray | None]:
    """What is done to a vector on its way in, the index that then holds it, and any ids."""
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


def _listed_ids(index: faiss.IndexIVF) -> np.ndarray:
    """Of an inverted file, in rising order. It is made ready to look them up."""
    lists = index.invlists
    if lists is None:
        raise RuntimeError("it was saved without them")
    sizes = {n: size for n in range(lists.nlist) if (size := lists.list_size(n))}
    each = [faiss.rev_swig_ptr(lists.get_ids(n), size) for n, size in sizes.items()]
    ids = np.sort(np.concatenate([np.empty(0, np.int64), *each]))
    if (ids[1:] == ids[:-1]).any():
        raise RuntimeError("its ids repeat, so faiss cannot tell their rows apart")
    if isinstance(index, faiss.IndexIVFPQFastScan):  # faiss forgets this in loading, and crashes
        index.fine_quantizer = index.pq
    index.set_direct_map_type(faiss.DirectMap.Hashtable)
    return ids


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
