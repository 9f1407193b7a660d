"""Deciding which earlier sync a folder continues, and refusing to touch anyone else's rows."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from pathlib import Path

import apsw

from ..._core.accepted import PathLike
from ..._core.errors import InputError, listing, notify
from ..._core.files import path_from
from . import ledger
from .ledger import Folder, KnownFile


def identified(
    known: list[Folder], root: Path, home: Path, prefix: str, moved_from: PathLike | None
) -> Folder:
    """Return the folder `root` as it is now, with the id of its earlier syncs under `prefix`.

    `home` is the collection's folder. A folder that has moved along with it is recognised.
    """
    identity = f"{(status := root.stat()).st_dev} {status.st_ino}"
    now = Folder(None, root, path_from(home, root), prefix, identity)
    alike = [folder for folder in known if folder.prefix == prefix]
    same = [folder for folder in alike if folder.path == root]
    if moved_from is not None:
        old = Path(moved_from).expanduser().resolve()
        moved = [folder for folder in alike if folder.path == old and old != root]
        if bool(moved) == bool(same):
            fault = f"{root} has been synced too" if same else "no sync with this prefix had that"
            raise InputError(
                f"moved_from is {str(old)!r}, but {fault}. The collection knows "
                f"{listing((str(folder.path) for folder in known), 10) or 'no folder'}."
            )
        same += moved
    same += [each for each in alike if each.relative == now.relative and not each.path.exists()]
    if not same:
        if others := [folder.prefix for folder in known if folder.path == root]:
            notify(
                f"{root} has also been synced with the prefix {listing(others)}. Those rows stay."
            )
        return now
    if same[0].identity != now.identity and not os.listdir(root):
        raise FileNotFoundError(
            errno.ENOENT,
            "Is empty, and is not the folder that was synced. Is its disk mounted? If its "
            "documents are meant to go, put any file in it, such as .keep",
            str(root),
        )
    return now._replace(id=same[0].id)


def check_keys_are_free(
    connection: apsw.Connection, folder: Folder, names: Iterable[str], known: dict[str, KnownFile]
) -> None:
    """Raise InputError if a document would take keys that this folder's syncs did not add."""
    for name in names:
        source, file = folder.prefix + name, known[name].id if name in known else None
        for key, owner in ledger.others_passages(connection, source, file):
            remedy = "Give this folder another prefix= (--prefix), such as " + repr(
                f"{folder.path.name}/"
            )
            if owner is None:
                raise InputError(
                    f"The collection has the row {key!r}, which sync did not add. {remedy}, or "
                    f"remove the passages of {source!r} first."
                )
            [path] = [each.path for each in ledger.folders(connection) if each.id == owner]
            raise InputError(
                f"The collection has a document {source!r} from the folder {path}. {remedy}. If it "
                "is that folder in a new place, give the old one as moved_from= (--moved-from)."
            )
