"""A client of Tidings. The types of what is sent and received are in `tidings_client.wire`."""

from ._client import Tidings
from ._http import ProblemError, TidingsError, UnreachableError
from ._inbox import Inbox
from ._token import sign_token
from ._worker import Reject, Worker
from .wire import Leased, Message

__all__ = [
    "Inbox",
    "Leased",
    "Message",
    "ProblemError",
    "Reject",
    "Tidings",
    "TidingsError",
    "UnreachableError",
    "Worker",
    "sign_token",
]
