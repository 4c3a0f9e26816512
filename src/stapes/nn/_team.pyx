"""Splitting the steps of one pass among threads, where a step may last only microseconds.

Waking a thread takes longer than that, so helpers spin from the start of a pass to its end, and never outside one. The
pass waits only for shares that a helper has claimed, so it does not matter when a helper comes, or whether it does.
"""

cimport cython

from stapes.nn._matrix cimport divide_up

cdef extern from "<sched.h>" nogil:
    """
    #if defined(__x86_64__)
    #define relax() __builtin_ia32_pause()
    #else
    #define relax() __asm__ volatile("")
    #endif
    """
    enum:
        IN_ORDER "__ATOMIC_SEQ_CST"

    Py_ssize_t load "__atomic_load_n"(Py_ssize_t* number, int order)
    void store "__atomic_store_n"(Py_ssize_t* number, Py_ssize_t value, int order)
    Py_ssize_t add "__atomic_add_fetch"(Py_ssize_t* number, Py_ssize_t value, int order)
    bint exchange "__sync_bool_compare_and_swap"(Py_ssize_t* number, Py_ssize_t old, Py_ssize_t new)
    void relax()
    int sched_yield()

cdef enum:
    PATIENCE = 2048  # Turns of spinning, some tens of microseconds, after which the core is offered to other threads.

cdef Py_ssize_t demand = 0


def add_demand(Py_ssize_t change):
    """Count the threads of the pool that are at work or asked for, and return their number."""
    return add(&demand, change, IN_ORDER)


@cython.final
cdef class Team:
    """The helpers of one pass."""

    cdef void assist(self, Scratch scratch, Py_ssize_t pool_size) noexcept nogil:
        """Work until the pass ends, or until a job waits for this thread: whole jobs use a core better."""
        cdef Py_ssize_t turns = 0
        add(&self.board.n_helpers, 1, IN_ORDER)
        while not load(&self.board.dismissed, IN_ORDER) and load(&demand, IN_ORDER) <= pool_size:
            turns = 0 if _do_a_share(&self.board, scratch) else _wait(turns)
        add(&self.board.n_helpers, -1, IN_ORDER)

    cdef void dismiss(self) noexcept nogil:
        store(&self.board.dismissed, True, IN_ORDER)


cdef void spread(Scratch scratch, Task task, void* job, Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    """Run `task` on shares of range(n) that start at multiples of `unit`. Its results must not depend on the shares."""
    cdef Board* board = scratch.team
    cdef Py_ssize_t turns = 0, n_threads = 1 + (load(&board.n_helpers, IN_ORDER) if board else 0)
    scratch.team = NULL
    if n_threads == 1 or n <= unit:
        task(job, 0, n, scratch)
        return
    board.task, board.job, board.n, board.share = task, job, n, divide_up(n, n_threads * unit) * unit
    store(&board.n_unfinished, divide_up(n, board.share), IN_ORDER)
    store(&board.n_unclaimed, divide_up(n, board.share), IN_ORDER)
    while load(&board.n_unfinished, IN_ORDER):
        if not _do_a_share(board, scratch):
            turns = _wait(turns)


cdef inline bint _do_a_share(Board* board, Scratch scratch) noexcept nogil:
    cdef Py_ssize_t n_unclaimed = load(&board.n_unclaimed, IN_ORDER)
    if n_unclaimed == 0 or not exchange(&board.n_unclaimed, n_unclaimed, n_unclaimed - 1):
        return False
    # Only now may the task be read: it stays on the board until this share is finished.
    cdef Py_ssize_t first = (n_unclaimed - 1) * board.share
    board.task(board.job, first, min(board.share, board.n - first), scratch)
    add(&board.n_unfinished, -1, IN_ORDER)
    return True


cdef inline Py_ssize_t _wait(Py_ssize_t turns) noexcept nogil:
    if turns < PATIENCE:
        relax()
    else:
        sched_yield()
    return turns + 1
