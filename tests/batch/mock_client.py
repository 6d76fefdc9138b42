from types import SimpleNamespace

from inkproof import ServiceError
from inkproof.answers import AccountVerification


class MockClient:
    """Accepts every cheque. After `max_request_count` requests it fails like a revoked key."""

    def __init__(self, max_request_count=None):
        self.request_count, self._max_request_count = 0, max_request_count
        self.accounts = SimpleNamespace(verify=self._verify_account)
        self.outcomes = SimpleNamespace(record_exception=self._record_exception)

    def model(self):
        return SimpleNamespace(operating_point="balanced", operating_points={"balanced": SimpleNamespace(threshold=0)})

    def verify_batch(self, pairs, **options):
        assert not pairs
        return []

    def _count_request(self):
        if self.request_count == self._max_request_count:
            raise ServiceError(401, "unauthorized", "The key is revoked.")
        self.request_count += 1

    def _verify_account(self, account_id, image, amount, *, idempotency_key, **options):
        self._count_request()
        return AccountVerification.model_construct(
            id=idempotency_key, decision="accept", review=False, reasons=[], signatures=[], warnings=[]
        )

    def _record_exception(self, code, detail, *, idempotency_key, **fields):
        self._count_request()
        return SimpleNamespace(id=idempotency_key, repeat_by=None)
