"""Plain twins of the compiled kernels, written as loops that numba can compile too."""
