"""Inkproof verifies handwritten signatures: in this process with `SignatureVerifier`, or by a service with `Client`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inkproof.client import Client, Pair, ServiceError
    from inkproof.exceptions import InkproofError
    from inkproof.inference.template import Template
    from inkproof.inference.verifier import SignatureVerifier, VerificationResult
    from inkproof.sources import Picture

# ONNX Runtime sends telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "Client",
    "InkproofError",
    "Pair",
    "Picture",
    "ServiceError",
    "SignatureVerifier",
    "Template",
    "VerificationResult",
]

_MODULE_BY_EXPORT = {
    "Client": "client",
    "InkproofError": "exceptions",
    "Pair": "client",
    "Picture": "sources",
    "ServiceError": "client",
    "SignatureVerifier": "inference.verifier",
    "Template": "inference.template",
    "VerificationResult": "inference.verifier",
}


def __getattr__(name: str) -> object:
    # Imported lazily, because every command and every PDF child process imports this package.
    if name in _MODULE_BY_EXPORT:
        return getattr(import_module(f"inkproof.{_MODULE_BY_EXPORT[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
