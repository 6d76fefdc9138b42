"""`Idempotency-Key`: a repeated request changes nothing and gets the first response."""

import hashlib
import json
from dataclasses import asdict

from pydantic import BaseModel
from sqlalchemy import Connection

from inkproof.db.repositories import idempotent_requests
from inkproof.db.repositories.idempotent_requests import IdempotentRequest
from inkproof.exceptions import InvalidInputError
from inkproof.services.installation import Storage


class NoContent(BaseModel):
    """The stored response of a request that returns 204."""


class IdempotencyGuard:
    """Finds and saves the response to one request. Without a `key`, it does neither."""

    def __init__(self, storage: Storage, actor: str, key: str | None, *request: object) -> None:
        """`request` is what a repeat must have in common with the first request: JSON values and dataclasses."""
        self._keyring = storage.keyring
        self._request = IdempotentRequest(hash_values(actor, key), hash_values(*request)) if key else None

    def find_response[Response: BaseModel](self, connection: Connection, schema: type[Response]) -> Response | None:
        stored = self._request and idempotent_requests.find_response(connection, self._keyring, self._request)
        if not (self._request and stored):
            return None
        request_digest, response = stored
        if request_digest != self._request.request_digest:
            raise InvalidInputError(
                "idempotency_key_reused", "This Idempotency-Key was used for a different request. Send a new one."
            )
        return schema.model_validate_json(response)

    def save_response[Response: BaseModel](
        self, connection: Connection, response: Response, owner: str | None = None
    ) -> Response:
        """Store `response` in the request's transaction, and return it. It is erased with the user `owner`."""
        if self._request:
            content = response.model_dump_json().encode()
            idempotent_requests.add_response(connection, self._keyring, self._request, content, owner)
        return response


def hash_values(*values: object) -> str:
    """Return the SHA-256 of JSON values and dataclasses. The digests are stored, so the encoding must not change."""
    return hashlib.sha256(json.dumps(values, default=asdict).encode()).hexdigest()
