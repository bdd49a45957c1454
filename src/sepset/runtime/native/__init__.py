"""Kernels as machine code that needs no Numba to run.

Numba takes half a second and over 100 MiB to load even a kernel that it has cached. So we use it
only to translate. Each kernel becomes one self-contained object file with an entry point that
Python can call, and later processes only link that file.

    translation   Python to LLVM's IR, by Numba, and that to an object file
    indexing      short IR for subscripts
    entry         the entry point, which checks and unpacks Python's arguments
    sheltering    keeps Ctrl-C and forks out of a translation
    store         the object files on disk
    elf, mcjit    an object file to an address
    variants      all of these together, for each combination of types
"""
