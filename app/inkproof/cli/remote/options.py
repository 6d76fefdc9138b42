"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

LOCAL_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="INKPROOF_URL", help="Address of the service.")]
Key = Annotated[
    str | None, typer.Option(envvar="INKPROOF_API_KEY", help="API key. A service on this machine needs none.")
]
UserId = Annotated[str, typer.Argument(help="Your own id for the user.")]
Document = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A whole document, or a signature alone.")]
Mode = Annotated[Literal["create", "add", "replace"], typer.Option(help="What to do with a user who exists.")]
RegionText = Annotated[
    str | None, typer.Option("--region", help="Search only left,top,right,bottom, as fractions of the page.")
]
Page = Annotated[int | None, typer.Option(min=1, help="Search only this page of a PDF or TIFF, from 1.")]
Reference = Annotated[str | None, typer.Option(help="External reference, such as a cheque number.")]
OperatingPoint = Annotated[str | None, typer.Option(help="A stricter operating point than the server's.")]
Queue = Annotated[
    Literal["doubtful", "rejections", "all"] | None, typer.Option(help="Also send rejections, or all, to review.")
]
EvidenceDirectory = Annotated[
    Path | None, typer.Option("--evidence", file_okay=False, help="Write the evidence images to this new directory.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the whole response as JSON.")]
VerificationId = Annotated[str, typer.Argument(help="The verification's id.")]
Verdict = Annotated[
    Literal["genuine", "forged", "mismatch", "cured"],
    typer.Argument(help="mismatch rejects and accuses nobody; cured accepts after the signer confirmed."),
]
Signers = Annotated[
    list[str] | None, typer.Option("--signer", help="An account's signer whose signature you confirm. Repeatable.")
]
AcceptCopy = Annotated[
    bool, typer.Option("--accept-copy", help="Accept a signature that another document was accepted with.")
]
Desk = Annotated[str | None, typer.Option(envvar="INKPROOF_DESK", help="Distinguishes reviewers who share one key.")]
Since = Annotated[str | None, typer.Option(help="Such as 2027-03-01 or 2027-03-01T08:00, in UTC.")]
Until = Annotated[str | None, typer.Option(help="As --since, and not included.")]
ExportPath = Annotated[Path | None, typer.Option("--out", dir_okay=False, help="Write the CSV to this new file.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object per line instead.")]
AccountFilter = Annotated[str | None, typer.Option(help="Only this account's.")]
UserFilter = Annotated[str | None, typer.Option(help="Only this user's.")]
ReferenceFilter = Annotated[str | None, typer.Option(help="Only those with this external reference.")]
