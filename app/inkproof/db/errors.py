"""The errors of the database layer."""

from inkproof.exceptions import InkproofError


class StoreError(InkproofError):
    """A failure of the storage, not of the request."""


class DatabaseUnavailableError(StoreError):
    def __init__(self, detail: str) -> None:
        super().__init__("database_unavailable", detail)


class DiskFullError(StoreError):
    def __init__(self, detail: str) -> None:
        super().__init__("disk_full", detail)


class DecryptionError(StoreError):
    def __init__(self, detail: str) -> None:
        super().__init__("cannot_decrypt", detail)


class ConcurrentChangeError(StoreError):
    """Another transaction changed the data that this one was prepared from. Read it again and retry."""

    def __init__(self) -> None:
        super().__init__("busy", "Concurrent requests keep changing this data. Nothing was changed. Try again shortly.")


class AmbiguousUserError(InkproofError):
    def __init__(self, user_id: str, matching_ids: list[str]) -> None:
        super().__init__(
            "ambiguous_user",
            f"The id {user_id!a} could mean any of {', '.join(map(ascii, matching_ids))}, which differ only in "
            "spaces or accent encoding. Send one of them exactly, or have an administrator correct the ids.",
        )
