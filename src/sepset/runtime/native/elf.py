"""Linking an object file without LLVM, on Linux for x86-64.

LLVM's linker adds 55 MiB to a process, which is more than most queries need. A kernel asks very
little of a linker: its code and constants are copied into memory, and the absolute addresses in
them are filled in. Records and numbers are named as in the System V ABI.
"""

import ctypes
import mmap
import struct
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_SHT_SYMTAB, _SHT_RELA, _SHT_X86_64_UNWIND = 2, 4, 0x70000001
_SHF_WRITE = 1
_SHN_UNDEF, _SHN_ABS = 0, 0xFFF1
_R_X86_64_64 = 1

_process = ctypes.CDLL(None)


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int

    def of(self, file: bytes) -> bytes:
        return file[self.offset : self.offset + self.size]


def processor() -> object:
    with Path("/proc/cpuinfo").open() as lines:
        return [line for line in takewhile(str.strip, lines) if line.startswith(("model", "flags"))]


def link(file: bytes, symbol: str) -> int:
    """The address of a function in an object file."""
    table, count = struct.unpack_from("<40xQ12xH", file)
    headers = struct.iter_unpack("<4xIQ8xQQII16x", file[table : table + 64 * count])
    sections = [_Section(*header) for header in headers]
    if any(section.size and section.flags & _SHF_WRITE for section in sections):
        raise NotImplementedError(f"{symbol} has global variables.")
    # The file is copied whole, since LLVM aligns each section in it as it must be in memory.
    start = _new_pages(len(file))
    ctypes.memmove(start, file, len(file))
    symbols = _symbols(file, sections, start)
    for fixes in sections:
        if fixes.type != _SHT_RELA or sections[fixes.info].type == _SHT_X86_64_UNWIND:
            continue
        for place, kind, target, addend in struct.iter_unpack("<QIIq", fixes.of(file)):
            if kind != _R_X86_64_64:
                raise NotImplementedError(f"{symbol} has a relocation of type {kind}.")
            word = ctypes.c_uint64.from_address(start + sections[fixes.info].offset + place)
            word.value = symbols[target][1] + addend
    pages = ctypes.c_void_p(start), ctypes.c_size_t(len(file))
    if _process.mprotect(*pages, mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError("This system does not let a program run code that it has compiled")
    return dict(symbols)[symbol]


def _symbols(file: bytes, sections: list[_Section], start: int) -> list[tuple[str, int]]:
    """The name and address of each symbol, in a file that has been copied to `start`."""
    (table,) = (section for section in sections if section.type == _SHT_SYMTAB)
    names, found = sections[table.link].of(file), []
    for at, home, address in struct.iter_unpack("<I2xHQ8x", table.of(file)):
        name = names[at : names.index(0, at)].decode()
        if home == _SHN_UNDEF and name:
            address = ctypes.addressof(ctypes.c_char.in_dll(_process, name))
        elif home != _SHN_ABS:
            address += start + sections[home].offset
        found.append((name, address))
    return found


def _new_pages(size: int) -> int:
    """Memory that is never freed, since a thread may still be in a kernel when Python exits."""
    number = ctypes.c_ssize_t
    allocate = ctypes.CFUNCTYPE(number, *[number] * 6)(("mmap", _process))
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    address: int = allocate(0, size, access, kind, -1, 0)
    if address == -1:
        raise MemoryError
    return address
