"""The errors of a file that cannot be scored."""

from inkproof.exceptions import InkproofError


class InvalidImageError(InkproofError):
    """The file cannot be scored."""


class ImageTooLargeError(InvalidImageError):
    """The file exceeds a documented limit."""


class UnsupportedFormatError(InvalidImageError):
    """The file's format is not supported, or the file is corrupt."""


class NoSignatureError(InvalidImageError):
    """The file is readable, but the selected page and region hold no usable signature."""
