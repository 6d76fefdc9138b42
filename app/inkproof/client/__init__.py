"""A typed client for a running service."""

from inkproof.client.client import Client
from inkproof.client.connection import ServiceError
from inkproof.client.uploads import Pair
from inkproof.sources import Picture

__all__ = ["Client", "Pair", "Picture", "ServiceError"]
