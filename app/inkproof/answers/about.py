"""The service itself: its model, keys and demo."""

from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.common import Channels

Right = Literal["enroll", "verify", "read", "admin"]


class OperatingPoint(BaseModel):
    """A threshold, and the error rates measured at it."""

    threshold: float
    frr: float
    far_skilled: float | None
    far_random: float
    frr_interval: tuple[float, float] | None = Field(default=None, description="95%.")
    far_skilled_interval: tuple[float, float] | None = Field(default=None, description="95%.")


class DetPoint(BaseModel):
    threshold: float
    frr: float
    far: float


class ChannelRates(Channels):
    """The error rates of one pair of channels at the `balanced` threshold."""

    references: int
    frr: float
    far_skilled: float | None


class Model(BaseModel):
    id: str
    operating_point: str = Field(description="The server's default.")
    operating_points: dict[str, OperatingPoint]
    review_margin: float = Field(description="`review` is true for scores closer than this to the threshold.")
    det: list[DetPoint]
    channels: list[ChannelRates] = []
    writers: int = Field(description="How many writers the error rates were measured on.")
    sets: int | None = Field(default=None, description="How many data sets those writers came from.")
    references: int | None = Field(default=None, description="How many samples each of them was enrolled with.")


class Key(BaseModel):
    name: str
    rights: list[Right]


class Session(BaseModel):
    """The console's sign-in state."""

    oidc: bool = Field(description="Whether people can sign in through OpenID Connect.")
    key: Key | None = Field(description="The person whose session cookie was sent, if it is valid.")
    csrf_token: str | None = Field(description="Send it as `X-CSRF-Token` with every method but GET and HEAD.")


class DemoUser(BaseModel):
    """A synthetic writer. The lists hold the paths of images to verify."""

    user_id: str
    genuine: list[str]
    forged: list[str]
