"""Sends one text message."""

import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

# It exists only once build.sh has run protoc.
from common import message_pb2  # type: ignore[import-not-found]


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit("usage: python-producer ID TIMESTAMP TEXT")
    text = message_pb2.TextContent(text=sys.argv[3])
    message = message_pb2.Message(
        message_id=sys.argv[1],
        timestamp=int(sys.argv[2]),
        type=message_pb2.TEXT_MESSAGE,
        content=message_pb2.MessageContent(text=text),
        source="PYTHON_SERVICE",
        destination="chat",
    )

    server = os.environ.get("TIDINGS_URL", "http://127.0.0.1:7470")
    request = Request(
        f"{server}/v1/messages",
        data=message.SerializeToString(),
        headers={
            "Authorization": f"Bearer {os.environ.get('TIDINGS_API_KEY', '')}",
            "Content-Type": "application/x-protobuf",
        },
    )
    try:
        urlopen(request, timeout=10).close()
    except HTTPError as refusal:
        sys.exit(refusal.read().decode())


if __name__ == "__main__":
    main()
