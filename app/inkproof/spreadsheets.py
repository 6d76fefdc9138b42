"""Protection against CSV formula injection."""

import re

# A formula can also start after a semicolon, which is the delimiter in many locales.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_NEGATIVE_NUMBER = re.compile(r"-[0-9][0-9.,]*([eE]-?[0-9]+)?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def escape_csv_formula(text: str) -> str:
    """Return `text` with control characters replaced by spaces and an apostrophe before each formula prefix."""
    if _NEGATIVE_NUMBER.fullmatch(text):
        return text
    return _FORMULA_START.sub(r"\1'", _CONTROL.sub(" ", text))
