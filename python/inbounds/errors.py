"""The exceptions. After any but `DeviceLostError` and `ForkedError`, the device still works."""


class Error(RuntimeError):
    """The base of them all. Most are also the built-in exception that fits them."""


class ShapeError(Error, ValueError):
    """Shapes do not fit the operator or each other."""


class DTypeError(Error, TypeError):
    """An array holds a type that the call cannot take, such as complex numbers."""


class InvalidArgumentError(Error, ValueError):
    """An option or an environment variable has a value that makes no sense."""


class InvalidDataError(Error, ValueError):
    """An array holds a value that the operator cannot use, or that does not fit its type."""


class OutOfRangeError(InvalidDataError, IndexError):
    """An index or a label names something that does not exist."""


class TooLargeError(Error, ValueError):
    """A size is past one of the stated limits."""


class OutOfMemoryError(Error, MemoryError):
    """The call needs more memory than the budget or the system allows."""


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
