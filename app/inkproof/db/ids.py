"""Time-ordered row ids, and the normal forms of clients' ids, which are stored and so need a migration to change."""

import secrets
import unicodedata
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def get_current_time() -> datetime:
    return datetime.now(UTC)


def generate_id(time: datetime) -> str:
    """Return 32 hexadecimal digits that sort by `time`, so one index serves lookup, paging and retention."""
    return get_id_prefix(time) + secrets.token_hex(8)


def get_id_prefix(time: datetime) -> str:
    """Return a string that sorts after exactly the ids generated before `time`. A naive time is in UTC."""
    since_epoch = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    return f"{max(since_epoch // timedelta(microseconds=1), 0):016x}"


# Letters whose stroke or ligature Unicode does not decompose.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
)


def normalize_id(user_id: str) -> str:
    """Return a form that is equal for ids differing only in spacing, invisible characters or accent encoding."""
    visible = "".join(character for character in user_id if unicodedata.category(character) != "Cf")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def fold_text(text: str) -> str:
    """Return the normal form without case or accents, for searching."""
    characters = unicodedata.normalize("NFKD", normalize_id(text)).casefold()
    return "".join(character for character in characters if not unicodedata.combining(character)).translate(
        _BASE_LETTERS
    )
