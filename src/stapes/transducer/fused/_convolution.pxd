cimport cython

from stapes.kernels._linear cimport Linear
from stapes.kernels._primitives cimport Matrix
from stapes.transducer.fused._basics cimport Depthwise
from stapes.transducer.fused._memory cimport Cache, Run, Span


@cython.final
cdef class Convolution:
    cdef Linear input, output
    cdef Depthwise across_chunks, within_chunk
    cdef const float[:, ::1] edge_scales
    cdef Cache cache

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil
    cdef void _add_within_chunk(self, Run* run, Matrix chunk, Matrix out) noexcept nogil
