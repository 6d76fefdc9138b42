"""The errors that every layer may raise and that are shown to the caller."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inkproof.answers import UploadedSignature


class InkproofError(Exception):
    """`code` is stable, for programs. `detail` names the cause and the remedy, for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling bypasses __init__, whose parameters differ between subclasses.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class InvalidInputError(InkproofError):
    """A well-formed request with an unusable value. `signatures` are those that the caller can select from."""

    def __init__(self, code: str, detail: str, signatures: Sequence[UploadedSignature] = ()) -> None:
        super().__init__(code, detail)
        self.signatures = list(signatures)
