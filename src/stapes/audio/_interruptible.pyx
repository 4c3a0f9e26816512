"""Keeps Ctrl-C from being lost while FFmpeg reads a file, for PyAV's callback drops all but ordinary exceptions.

This is compiled because Python code could be interrupted before it reached its `try`.
"""


cdef class InterruptibleFile:
    """An interrupted call ends the file, and leaving the `with` block raises the interruption."""

    cdef object file, interruption

    def __init__(self, file):
        self.file = file

    def __getattr__(self, name):
        return getattr(self.file, name)

    def read(self, size):
        return self.call(self.file.read, (size,), b"")

    def seek(self, offset, whence=0):
        return self.call(self.file.seek, (offset, whence), 0)

    def tell(self):
        return self.call(self.file.tell, (), 0)

    cdef call(self, method, tuple arguments, if_interrupted):
        try:
            return method(*arguments) if self.interruption is None else if_interrupted
        except Exception:
            raise
        except BaseException as interruption:
            self.interruption = interruption
            return if_interrupted

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.interruption is not None:
            raise self.interruption from None
