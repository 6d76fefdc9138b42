"""The errors of the use cases, and the retry after a concurrent change."""

import math
from datetime import timedelta

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from inkproof.db.errors import ConcurrentChangeError
from inkproof.exceptions import InkproofError

# One transaction commits per conflict, so _MAX_ATTEMPTS bounds the concurrent writers of one user.
_MAX_ATTEMPTS = 40

# Slow work runs before the transaction, so it is repeated if another writer commits first.
retry_on_conflict = retry(
    retry=retry_if_exception_type(ConcurrentChangeError),
    stop=stop_after_attempt(_MAX_ATTEMPTS),
    wait=wait_random_exponential(multiplier=0.001, max=0.1),
    reraise=True,
)


class NotFoundError(InkproofError):
    pass


class ConflictError(InkproofError):
    pass


class PreconditionFailedError(InkproofError):
    pass


class ForbiddenError(InkproofError):
    def __init__(self, detail: str) -> None:
        super().__init__("forbidden", detail)


class LastSampleError(ConflictError):
    def __init__(self, user_id: str) -> None:
        super().__init__("last_sample", f"This is the only sample of user {user_id!r}. Add another, or erase the user.")


class UnreadableSampleError(ConflictError):
    def __init__(self, detail: str) -> None:
        super().__init__("sample_unreadable", detail)


class UnknownUserError(NotFoundError):
    def __init__(self, user_id: str) -> None:
        super().__init__("unknown_user", f"No user {user_id!r} is enrolled. Check the id, or enroll the user first.")


class UnknownAccountError(NotFoundError):
    def __init__(self, account_id: str) -> None:
        super().__init__("unknown_account", f"There is no account {account_id!r}. Check the id, or create it first.")


class UnknownSampleError(NotFoundError):
    def __init__(self, user_id: str, sample_id: str) -> None:
        super().__init__(
            "unknown_sample", f"User {user_id!r} has no sample {sample_id!r}. List the samples for their ids."
        )


class UnknownVerificationError(NotFoundError):
    def __init__(self, verification_id: str) -> None:
        super().__init__("unknown_verification", f"There is no verification {verification_id!r} that this key may see.")


class LockoutError(InkproofError):
    def __init__(self, user_id: str, limit: int, remaining_time: timedelta) -> None:
        self.retry_after = max(1, math.ceil(remaining_time.total_seconds()))
        super().__init__(
            "too_many_rejections",
            f"User {user_id!r} has reached the limit of {limit} rejections an hour. Try again in "
            f"{math.ceil(self.retry_after / 60)} min, enroll a new sample, or have an administrator unlock the user.",
        )


class RecordedError(InkproofError):
    """An error for which the document has an outcome. The response has the status of `cause`."""

    def __init__(self, cause: InkproofError, verification_id: str, is_queued: bool, is_repeat: bool) -> None:
        super().__init__(cause.code, cause.detail)
        # The traceback would keep the decoded image in memory.
        cause.__traceback__ = cause.__context__ = None
        self.cause = cause
        self.verification_id = verification_id
        self.is_queued = is_queued
        self.is_repeat = is_repeat


class SetupError(InkproofError):
    """The operator must change something before the service can start or the command can run."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_setup", detail)
