"""Encrypts tenants' own keys. A ciphertext opens only for the tenant and upstream it was made for.

A sealed key is base64 of a salt, a nonce and AES-256-GCM's output. Its AES key comes from the
secret and the salt by HKDF-SHA256.
"""

import base64
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.core.settings import Config
from gateway.store.files import write_private

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SECRET_KEY_FILE = "secret.key"

_SALT_BYTES, _NONCE_BYTES = 16, 12


class Vault:
    def __init__(self, config: Config) -> None:
        self._secret = config.secret_key
        self._previous = config.previous_secret_keys
        self._file = Path(config.data_dir) / SECRET_KEY_FILE

    def seal(self, api_key: str, tenant: str, upstream: str) -> str:
        salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
        cipher = _cipher(self._secret or self._saved() or self._make_secret(), salt)
        sealed = cipher.encrypt(nonce, api_key.encode(), f"{tenant} {upstream}".encode())
        return base64.b64encode(salt + nonce + sealed).decode()

    def open(self, sealed: str, tenant: str, upstream: str) -> str:
        """Empty if no secret of this gateway opens it."""
        from cryptography.exceptions import InvalidTag  # noqa: PLC0415

        for secret in filter(None, (self._secret, *self._previous, self._saved())):
            with suppress(InvalidTag, ValueError):
                raw, start = base64.b64decode(sealed), _SALT_BYTES + _NONCE_BYTES
                cipher, nonce = _cipher(secret, raw[:_SALT_BYTES]), raw[_SALT_BYTES:start]
                return cipher.decrypt(nonce, raw[start:], f"{tenant} {upstream}".encode()).decode()
        return ""

    def _saved(self) -> str:
        return self._file.read_text(encoding="utf-8").strip() if self._file.exists() else ""

    def _make_secret(self) -> str:
        """A link cannot replace a file, so workers that race all end up with the same secret."""
        draft = self._file.with_name(f"{SECRET_KEY_FILE}.{secrets.token_hex(8)}.tmp")
        write_private(draft, secrets.token_hex(32).encode())
        with suppress(FileExistsError):
            os.link(draft, self._file)
        draft.unlink()
        return self._saved()


def _cipher(secret: str, salt: bytes) -> "AESGCM":
    # Imported here, since it takes megabytes of a worker whose tenants have no keys of their own.
    from cryptography.hazmat.primitives import hashes  # noqa: PLC0415
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # noqa: PLC0415
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF  # noqa: PLC0415

    return AESGCM(HKDF(hashes.SHA256(), 32, salt, b"turnkeep own key 1").derive(secret.encode()))
