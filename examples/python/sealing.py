"""Encrypts data as docs/sealing.md describes, so that Temporal never records it in plain text."""

import base64
import gzip
import hashlib
import re

from joserfc import jwe
from joserfc.jwk import OctKey

REGISTRY = jwe.JWERegistry(algorithms=["dir", "A256GCM"])
REGISTRY.max_ciphertext_length = 2 * 1024 * 1024  # As much as a payload holds. The default is 64 KiB.


def first_key(keys: str) -> bytes:
    """The key that seals, given the value of MILLWRIGHT_SEAL_KEYS."""
    first = keys.split(",")[0].strip(" =")
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", first):
        raise ValueError("MILLWRIGHT_SEAL_KEYS must begin with a key from `millwright keygen`")
    return base64.urlsafe_b64decode(first + "=")


def key_id(key: bytes) -> str:
    """Tells a worker which of its keys to use. It is not secret."""
    return hashlib.sha256(key).hexdigest()[:16]


def seal(data: bytes, key: bytes) -> str:
    """Gzips the data, and encrypts the result as a compact JWE."""
    header = {"alg": "dir", "enc": "A256GCM", "kid": key_id(key)}
    return jwe.encrypt_compact(header, gzip.compress(data), OctKey.import_key(key), registry=REGISTRY)


def unseal(sealed: str, key: bytes) -> bytes:
    """Reads what this key has sealed, such as a kubeconfig from a worker."""
    return gzip.decompress(jwe.decrypt_compact(sealed, OctKey.import_key(key), registry=REGISTRY).plaintext or b"")
