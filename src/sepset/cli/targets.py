"""Refusing, before the long work, a file that a command could not or should not write."""

import errno
import os
from pathlib import Path

from sepset.errors import FormatError


def require_writable(target: str | None, *inputs: str | None) -> None:
    """The target must be no folder and none of the inputs. None and - are standard output."""
    if target is None or target == "-":
        return
    path = Path(target)
    if path.is_dir() or target.endswith(os.sep):
        raise FormatError(f"{target!r} is a folder, not a file.")
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        return
    # An input may be a name that no file could have, such as a graph written out.
    if path.exists() and any(map(path.samefile, filter(os.path.exists, filter(None, inputs)))):
        raise FormatError(f"{target} is an input too, and would be lost. Choose another name.")
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise FormatError(f"{target}: there is no folder {str(path.parent)!r}.")
    if not os.access(folder, os.W_OK):
        raise OSError(errno.EACCES, f"the folder {str(folder)!r} cannot be written to", target)
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only", target)
