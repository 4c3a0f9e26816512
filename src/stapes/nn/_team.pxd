cimport cython

from stapes.nn._primitives cimport Primitives

cdef enum:
    FEWEST_ROWS = 8  # That are worth handing to another thread.

cdef struct Board


# What one thread computes with. `_scratch.pxd` says how its memory is taken.
cdef struct Scratch:
    const Primitives* cpu
    float* free
    float* end
    Board* team  # NULL for a thread that works alone


ctypedef void (*Task)(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil


# Where the thread that runs a pass posts work for its helpers.
cdef struct Board:
    Py_ssize_t n_invited, n_helpers, n_unclaimed, n_unfinished  # atomic
    Task task
    void* job
    Py_ssize_t n, share


@cython.final
cdef class Team:
    cdef Board board
    cdef Py_ssize_t pool_size

    cdef Py_ssize_t invite(self, Py_ssize_t most) noexcept
    cdef void assist(self, Scratch scratch) noexcept nogil
    cdef void dismiss(self) noexcept nogil


cdef void spread(Scratch scratch, Task task, void* job, Py_ssize_t n, Py_ssize_t unit) noexcept nogil
