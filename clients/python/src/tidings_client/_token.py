import hmac
import json
import time
from base64 import urlsafe_b64encode


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def sign_token(secret: str, recipient: str, expires_in: int = 3600) -> str:
    """Makes a token for one inbox with no call. `secret` is the server's TIDINGS_TOKEN_SECRET."""
    header = {"alg": "HS256", "typ": "JWT"}
    claims = {"sub": recipient, "exp": int(time.time() + expires_in)}
    signed = ".".join(_base64url(json.dumps(part).encode()) for part in (header, claims))
    return f"{signed}.{_base64url(hmac.digest(secret.encode(), signed.encode(), 'sha256'))}"
