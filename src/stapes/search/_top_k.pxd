from libc.stdint cimport int32_t

from stapes.nn._primitives cimport Primitives


# The `capacity` best of the values offered so far, best first, in the caller's arrays. Start with `count` at 0.
ctypedef struct Ranking:
    float* values
    int32_t* ids
    Py_ssize_t capacity
    Py_ssize_t count


cdef inline void offer(Ranking* ranking, float value, int32_t id) noexcept nogil:
    """Insert a value if it is among the best. Of equal values the first offered ranks higher."""
    cdef Py_ssize_t place = ranking.count
    if place < ranking.capacity:
        ranking.count += 1
    elif place > 0 and value > ranking.values[place - 1]:
        place -= 1
    else:
        return
    while place > 0 and value > ranking.values[place - 1]:
        ranking.values[place] = ranking.values[place - 1]
        ranking.ids[place] = ranking.ids[place - 1]
        place -= 1
    ranking.values[place] = value
    ranking.ids[place] = id


cdef float rank_scores(const Primitives* cpu, const float* scores, Py_ssize_t n, Ranking* best) noexcept nogil
