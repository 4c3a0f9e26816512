cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.models.zipformer._basics cimport Depthwise
from stapes.models.zipformer._memory cimport Cache, Run, Span


@cython.final
cdef class Convolution:
    cdef Linear input, output
    cdef Depthwise across_chunks, within_chunk
    cdef const float[:, ::1] edge_scales
    cdef Cache cache

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil
    cdef void _add_within_chunk(self, Run* run, Matrix chunk, Matrix out) noexcept nogil
