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
    #elif defined(__aarch64__)
    #define relax() __asm__ volatile("isb")
    #else
    #define relax()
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
    # Turns of spinning, about a millisecond, before the core is offered to others. On a busy machine they keep it for
    # several, so offering it sooner makes two threads far slower than one.
    PATIENCE = 1 << 16

cdef Py_ssize_t demand = 0


def add_demand(Py_ssize_t change):
    """Count the threads of the pool that are at work or asked for, and return their number."""
    return add(&demand, change, IN_ORDER)


@cython.final
cdef class Team:
    """The helpers of one pass."""

    def __init__(self, Py_ssize_t pool_size):
        self.pool_size = pool_size

    cdef Py_ssize_t invite(self, Py_ssize_t most) noexcept:
        """Reserve up to `most` of the pool's idle threads, and return their number."""
        self.board.n_invited = max(min(most, self.pool_size - load(&demand, IN_ORDER)), 0)
        add(&demand, self.board.n_invited, IN_ORDER)
        return self.board.n_invited

    cdef void assist(self, Scratch scratch) noexcept nogil:
        """Work until the pass ends, or until a job waits for this thread: whole jobs use a core better."""
        cdef Py_ssize_t turns = 0
        add(&self.board.n_helpers, 1, IN_ORDER)
        while load(&self.board.n_invited, IN_ORDER):
            if load(&demand, IN_ORDER) > self.pool_size and _count_down(&self.board.n_invited):
                add(&demand, -1, IN_ORDER)
                break
            turns = 0 if _do_a_share(&self.board, scratch) else _wait(turns)
        add(&self.board.n_helpers, -1, IN_ORDER)

    cdef void dismiss(self) noexcept nogil:
        """The threads count as idle at once, so that a pass that follows straight away can invite them."""
        while load(&self.board.n_invited, IN_ORDER):
            if _count_down(&self.board.n_invited):
                add(&demand, -1, IN_ORDER)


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
    cdef Py_ssize_t n_unclaimed = _count_down(&board.n_unclaimed)
    if not n_unclaimed:
        return False
    # Only now may the task be read: it stays on the board until this share is finished.
    cdef Py_ssize_t first = (n_unclaimed - 1) * board.share
    board.task(board.job, first, min(board.share, board.n - first), scratch)
    add(&board.n_unfinished, -1, IN_ORDER)
    return True


cdef inline Py_ssize_t _count_down(Py_ssize_t* counter) noexcept nogil:
    """Take one, and return how many there were. Return 0 if there were none, or if another thread was quicker."""
    cdef Py_ssize_t count = load(counter, IN_ORDER)
    return count if count and exchange(counter, count, count - 1) else 0


cdef inline Py_ssize_t _wait(Py_ssize_t turns) noexcept nogil:
    if turns < PATIENCE:
        relax()
    else:
        sched_yield()
    return turns + 1
