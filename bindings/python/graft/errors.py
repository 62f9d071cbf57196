"""Exceptions, which carry the library's message."""


class GraftError(RuntimeError):
    """Any failure of the library."""


class InvalidError(GraftError, ValueError):
    """A bad argument, file or input value."""


class UnsupportedError(GraftError):
    """Valid, but beyond Graft or beyond every listed backend."""


class OutOfMemoryError(GraftError, MemoryError):
    """Memory ran out, or `memory_limit` was reached."""


class FileError(GraftError):
    """A file could not be opened or read."""


class MismatchError(GraftError):
    """A result differs from the reference's."""


_BY_STATUS = {
    2: InvalidError,
    3: UnsupportedError,
    4: OutOfMemoryError,
    7: FileError,
    10: MismatchError,
}


def raise_for(status: int, message: bytes) -> None:
    if status:
        raise _BY_STATUS.get(status, GraftError)(message.decode(errors="replace"))
