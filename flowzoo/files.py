"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from flowzoo.errors import FlowzooError


def destination(target: Path) -> Path:
    """The file that writing to `target` replaces, behind any links and `..`."""
    return Path(os.path.realpath(target))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a private path with `target`'s name, and move it there when the block succeeds.

    A link stays a link, and a file that is replaced keeps its permissions.
    """
    try:
        real = destination(target)
        if os.path.lexists(real) and not real.is_file():
            what = "a folder" if real.is_dir() else "not a regular file"
            raise FlowzooError(f"Cannot write {target}: it is {what}.")
        real.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".flowzoo-", dir=real.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if real.exists():
                _copy_permissions(real, draft)
            draft.replace(real)
    except OSError as error:
        raise FlowzooError(f"Cannot write {target}: {error.strerror or error}.") from error


def _copy_permissions(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):
        status = old.stat()
        with suppress(OSError):  # a member of the group may set it, and only root the owner
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)
