"""Chooses which build of the vector primitives runs."""

import os

from stapes.errors import ArgumentError

cdef enum:
    MOST_BUILDS = 8


cdef const Primitives* select_primitives() except NULL:
    """The fastest build that this CPU runs, or the one that STAPES_INSTRUCTION_SET names."""
    cdef const Primitives* supported[MOST_BUILDS]
    stapes_supported_primitives(supported)
    names = instruction_sets()
    wanted = os.environ.get("STAPES_INSTRUCTION_SET") or names[0]
    if wanted not in names:
        raise ArgumentError(f"STAPES_INSTRUCTION_SET is {wanted!r}, but this CPU runs {', '.join(names)}")
    return supported[<Py_ssize_t>names.index(wanted)]


def instruction_sets():
    """The instruction sets that this CPU runs, fastest first."""
    cdef const Primitives* supported[MOST_BUILDS]
    cdef int count = stapes_supported_primitives(supported)
    return tuple([supported[index].name.decode() for index in range(count)])


def instruction_set():
    """The instruction set in use."""
    return select_primitives().name.decode()
