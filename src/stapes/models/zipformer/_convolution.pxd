cimport cython

from stapes.nn._layers cimport Depthwise
from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch
from stapes.models.zipformer._state cimport Cache, Span


@cython.final
cdef class Convolution:
    cdef Linear input, output
    cdef Depthwise across_chunks, within_chunk
    cdef const float[:, ::1] edge_scales
    cdef Cache cache

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix x) noexcept nogil
    cdef void _add_within_chunk(self, Scratch scratch, Matrix chunk, Matrix out) noexcept nogil
