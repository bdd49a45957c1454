"""Where compiled kernels are kept between runs.

A file is named for all that went into it, so it is never stale, and any may be deleted.
"""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sepset.runtime.stopping import if_stopped

_CHECKSUM_BYTES = 4


def fetch(name: str) -> bytes | None:
    """What was kept under this name, if it is still whole."""
    for folder in _folders():
        with suppress(OSError):
            kept = (folder / name).read_bytes()
            content = kept[_CHECKSUM_BYTES:]
            if content and kept.startswith(_checksum(content)):
                return content
    return None


def keep(name: str, content: bytes) -> None:
    """Write to the first folder that allows it. If none does, the next process compiles again."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{os.urandom(8).hex()}.tmp"
            try:
                with if_stopped(draft.unlink):
                    draft.write_bytes(_checksum(content) + content)
                    draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            return


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "sepset")
        return
    yield Path(__file__).parent / "__pycache__"

    import platformdirs

    yield platformdirs.user_cache_path("sepset")
    if hasattr(os, "getuid"):
        yield from _private_temporary_folder()


def _private_temporary_folder() -> Iterator[Path]:
    """For a read-only home. What lies here gets run, so nobody else may be able to put it here."""
    import tempfile

    try:
        folder = Path(tempfile.gettempdir(), f"sepset-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        yield folder
