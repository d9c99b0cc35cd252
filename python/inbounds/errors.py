"""The exceptions. After any but `DeviceLostError` and `ForkedError`, the device still works.

Each is an `Error`, and most are also the built-in exception that fits, such as `ValueError`. Most
are named after the variants of Rust's `inbounds::Error`. An option of the wrong type, such as a
string for a threshold, may be a plain `TypeError`.
"""

__all__ = [
    "DTypeError",
    "DeviceLostError",
    "Error",
    "FileError",
    "ForkedError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidIndexError",
    "MissingFileError",
    "ModelError",
    "NoAdapterError",
    "OutOfMemoryError",
    "ShapeError",
    "TooLargeError",
    "UnsupportedError",
]


class Error(RuntimeError):
    """The base of all of this package's exceptions."""


class ShapeError(Error, ValueError):
    """Shapes do not fit the operator or each other."""


class DTypeError(Error, TypeError):
    """An array holds a type that the call cannot take, such as complex numbers."""


class InvalidArgumentError(Error, ValueError):
    """An option or an environment variable has an invalid value, or two devices are mixed."""


class InvalidDataError(Error, ValueError):
    """An array holds a value that the operator cannot use, or that does not fit its type."""


class InvalidIndexError(InvalidDataError, IndexError):
    """On the PyTorch device: an index, a label or a ROI's image index is out of range."""


class TooLargeError(Error, ValueError):
    """A size is past one of the stated limits."""


class OutOfMemoryError(Error, MemoryError):
    """The call needs more memory than `INBOUNDS_MEMORY_BUDGET` or the system allows."""


class NoAdapterError(Error):
    """No adapter exists, none matches the one asked for, or it would not open."""


class DeviceLostError(Error):
    """The device was reset or removed. The next call opens it anew; models must be loaded again."""


class ForkedError(Error):
    """This process was forked after a device was opened. Spawn it, or fork it earlier."""


class FileError(Error, OSError):
    """A file is damaged, or cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class ModelError(Error, ValueError):
    """A model is damaged, or breaks the rules of its format."""


class UnsupportedError(Error, NotImplementedError):
    """A model or a program needs something that this package does not offer."""


class InternalError(Error):
    """The driver refused something valid, or this package has a bug."""
