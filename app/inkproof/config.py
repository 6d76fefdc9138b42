"""The `INKPROOF_*` environment variables. docs/operations.md explains each."""

import json
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from inkproof.network import is_loopback_url

Days = Annotated[float, Field(ge=0, le=36_500)]
_DAY_MINUTES = 24 * 60


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="INKPROOF_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("inkproof"))
    database_url: SecretStr | None = None
    api_key: SecretStr | None = None
    secret: SecretStr | None = None
    model: Path | None = None
    operating_point: str = "balanced"
    max_rejects_per_hour: int = Field(default=20, ge=0, le=10**9)
    audit_days: Days = 0
    review_days: Days = 30
    review_queue: Literal["doubtful", "rejections", "all"] = "doubtful"
    review_sample_rate: float = Field(default=0, ge=0, le=1)
    forged_needs_second_key: bool = False
    keep_decided: bool = True
    claim_minutes: float = Field(default=5, gt=0, le=_DAY_MINUTES)
    correction_minutes: float = Field(default=15, ge=0, le=_DAY_MINUTES)
    remembered_probes: int = Field(default=50, ge=0, le=1000)
    flush_verifications: bool = False
    workers: int | None = Field(default=None, ge=1)
    threads: int | None = Field(default=None, ge=1)
    model_threads: int | None = Field(default=None, ge=1)
    providers: str = "CPUExecutionProvider"
    queue_size: int = Field(default=128, ge=1)
    cached_samples: int = Field(default=200, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    public_url: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "email profile"
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    oidc_group_rights: Annotated[dict[str, list[Literal["enroll", "verify", "read", "admin"]]], NoDecode] = {}
    oidc_force_login: bool = True
    oidc_issuer: str | None = None  # after the settings that its validator reads
    session_idle_minutes: float = Field(default=30, gt=0, le=7 * 24 * 60)
    session_max_hours: float = Field(default=10, gt=0, le=30 * 24)

    @field_validator("oidc_group_rights", mode="before")
    @classmethod
    def _parse_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value  # here, so that a syntax error names the setting

    @field_validator("public_url", "oidc_issuer")
    @classmethod
    def _validate_https_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None:
            return None
        if not re.fullmatch(r"https?://[^/?#\s][^?#\s]*", url) or not (url.startswith("https") or is_loopback_url(url)):
            raise ValueError("must be an https URL, or an http URL on loopback, without a query or fragment")
        return url.rstrip("/") if info.field_name == "public_url" else url

    @field_validator("oidc_issuer")
    @classmethod
    def _validate_oidc_settings(cls, issuer: str | None, info: ValidationInfo) -> str | None:
        missing = [name for name in ("public_url", "oidc_client_id", "oidc_group_rights") if not info.data.get(name)]
        if issuer and missing:
            raise ValueError("also needs " + ", ".join(f"INKPROOF_{name.upper()}" for name in missing))
        return issuer

    @field_validator("api_key")
    @classmethod
    def _validate_api_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not (
            len(key) >= 16 and all("!" <= character <= "~" for character in key.get_secret_value())
        ):
            raise ValueError("must be 16 or more ASCII characters, without spaces")
        return key

    @field_validator("secret")
    @classmethod
    def _validate_secrets(cls, secrets: SecretStr | None) -> SecretStr | None:
        if secrets is not None and any(len(secret.strip()) < 32 for secret in secrets.get_secret_value().split(",")):
            raise ValueError("must be 32 or more random characters, such as `openssl rand -hex 32` prints")
        return secrets

    @property
    def correction_period(self) -> timedelta:
        return timedelta(minutes=self.correction_minutes)

    @property
    def api_key_file(self) -> Path:
        return self.data_dir / "api-key"

    @property
    def secret_file(self) -> Path:
        return self.data_dir / "secret"

    def read_api_key(self) -> str | None:
        """Return the main key, or None before the first start has generated it."""
        if self.api_key is not None:
            return self.api_key.get_secret_value()
        return next(iter(_read_words(self.api_key_file)), None)

    def read_secrets(self) -> list[str]:
        """Return the encryption secrets, newest first."""
        if self.secret is not None:
            return [secret.strip() for secret in self.secret.get_secret_value().split(",")]
        return _read_words(self.secret_file)


def _read_words(path: Path) -> list[str]:
    """Return the file's words, or none if it is missing. `Path.exists` would hide a `PermissionError`."""
    try:
        return path.read_text().split()
    except FileNotFoundError:
        return []
