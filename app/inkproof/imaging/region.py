"""A rectangle in fractions of a page."""

import re
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import combinations, pairwise
from typing import Self

_NUMBER_PATTERN = r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*"
_FORMAT_MESSAGE = "region must be left,top,right,bottom as fractions of the upright image, such as 0.5,0.7,0.95,0.9"


@dataclass(frozen=True)
class Region:
    """Edges as fractions of the upright image, measured from its top left corner."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.left < self.right <= 1 and 0 <= self.top < self.bottom <= 1):
            raise ValueError(f"{_FORMAT_MESSAGE}: each from 0 to 1, with left less than right and top less than bottom")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `left,top,right,bottom`. Decimal commas, as in `0,5; 0,7; 0,95; 0,9`, are accepted if unambiguous."""
        text = text.strip().strip("[]()").strip()
        for numbers in (text.split(","), re.split(r"\s*[;|]\s*|,?\s+", text)):
            if len(numbers) == 4 and all(re.fullmatch(_NUMBER_PATTERN, number) for number in numbers):
                return cls(*(float(number.replace(",", ".")) for number in numbers))
        candidates = cls._parse_decimal_commas(text.split(","))
        if len(candidates) != 1:
            raise ValueError(_FORMAT_MESSAGE)
        return candidates.pop()

    @classmethod
    def _parse_decimal_commas(cls, tokens: list[str]) -> set[Self]:
        """Return every valid region when commas are both separators and decimal marks."""
        candidates = set()
        if 6 <= len(tokens) <= 8:  # five tokens are more likely one number too many
            for separators in combinations(range(1, len(tokens)), 3):
                spans = pairwise((0, *separators, len(tokens)))
                with suppress(ValueError):
                    candidates.add(cls(*(float(".".join(tokens[start:end])) for start, end in spans)))
        return candidates

    def __str__(self) -> str:
        """Format the region as `parse` and the API read it."""
        return ",".join(f"{round(edge, 6):g}" for edge in astuple(self))

    def to_pixel_box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return left, top, right and bottom in pixels: never empty, and never outside the image."""
        left, top = min(round(self.left * width), width - 1), min(round(self.top * height), height - 1)
        return left, top, max(round(self.right * width), left + 1), max(round(self.bottom * height), top + 1)

    def to_parent_frame(self, child: Region) -> Region:
        """Convert `child` from fractions of this region to fractions of the page."""
        width, height = self.right - self.left, self.bottom - self.top
        return Region(
            self.left + child.left * width,
            self.top + child.top * height,
            min(self.left + child.right * width, self.right),
            min(self.top + child.bottom * height, self.bottom),
        )

    def to_local_frame(self, child: Region) -> Region:
        """Convert `child` from fractions of the page to fractions of this region."""
        width, height = self.right - self.left, self.bottom - self.top
        return Region(
            max(child.left - self.left, 0) / width,
            max(child.top - self.top, 0) / height,
            min((child.right - self.left) / width, 1),
            min((child.bottom - self.top) / height, 1),
        )

    def infer_parent(self, local_region: Region) -> Region:
        """Return the region of the page in whose frame this region is `local_region`."""
        width = (self.right - self.left) / (local_region.right - local_region.left)
        height = (self.bottom - self.top) / (local_region.bottom - local_region.top)
        left, top = self.left - local_region.left * width, self.top - local_region.top * height
        return Region(max(left, 0), max(top, 0), min(left + width, 1), min(top + height, 1))


FULL_REGION = Region()
