"""Aliases for the array types of the numeric code."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays with no dtype, so these aliases inform the reader and not the type checker.
Floats = NDArray[Any]
Pixels = NDArray[Any]
Mask = NDArray[Any]
Indices = NDArray[Any]
