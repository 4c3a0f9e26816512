"""Layers state their needs in a plan as they are built, so that a pass allocates nothing."""

cimport cython
from libc.stdint cimport uintptr_t

import numpy as np

from stapes.nn._primitives cimport select_primitives

from stapes.nn.threads import POOL_SIZE, start_helper, threads_for_pass

cdef enum:
    MOST_MATRICES = 12  # That one thread has taken at any moment.


@cython.final
cdef class Plan:
    """A network's need of scratch memory, and its workspaces. Their number follows the busy threads."""

    def __cinit__(self):
        self.idle = []

    cdef int allow(self, Py_ssize_t rows, Py_ssize_t columns) except -1:
        """Make room for matrices of this size, padded or not."""
        self.largest = max(self.largest, rows * odd_lines(columns))
        return 0

    cdef int allow_one(self, Py_ssize_t rows, Py_ssize_t columns) except -1:
        """Make room for a matrix that is far larger than the rest, and of which a thread holds one at a time."""
        self.outsize = max(self.outsize, rows * odd_lines(columns))
        return 0

    cdef Workspace borrow(self, Py_ssize_t threads):
        """A workspace for one `with` block, inside which up to `threads` threads share the work."""
        cdef Workspace workspace
        try:
            workspace = self.idle.pop()
        except IndexError:
            workspace = Workspace(MOST_MATRICES * self.largest + self.outsize)
        workspace.home, workspace.threads = self.idle, threads_for_pass(threads) if threads > 1 else 1
        return workspace


@cython.final
cdef class Workspace:
    """One thread's scratch memory. Pages that no pass touches cost nothing."""

    def __init__(self, Py_ssize_t size):
        cdef float[::1] memory = np.zeros(size + 2 * PANEL, np.float32)
        cdef uintptr_t line = PANEL * sizeof(float)
        cdef float* start = <float*>((<uintptr_t>&memory[0] + line - 1) // line * line)
        self.size, self.memory, self.helpers = size, memory, []
        self.scratch = Scratch(select_primitives(), start, start + size, NULL)

    def __enter__(self):
        if self.threads > 1:
            self.helpers += [Workspace(self.size) for _ in range(self.threads - 1 - len(self.helpers))]
            self.team = Team(POOL_SIZE)
            self.scratch.team = &self.team.board
            try:
                for helper in self.helpers[: self.team.invite(self.threads - 1)]:
                    start_helper(helper.assist, self.team)
            except BaseException:  # Ctrl-C must leave no helper spinning.
                self.__exit__()
                raise

    def __exit__(self, *exception):
        if self.team is not None:
            self.team.dismiss()
        self.team, self.scratch.team = None, NULL
        home, self.home = self.home, None
        home.append(self)

    def assist(self, Team team not None):
        with nogil:
            team.assist(self.scratch)
