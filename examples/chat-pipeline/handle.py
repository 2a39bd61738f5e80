#!/usr/bin/env python3
"""Handles one message. Run it as: tidings work chat -- ./handle.py"""

import argparse
import json
import os
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--stumble-on", metavar="ID", help="fail twice on this message")
options = parser.parse_args()

message = json.load(sys.stdin)
if message["id"] == options.stumble_on and int(os.environ["TIDINGS_ATTEMPT"]) <= 2:
    print(f"failed {message['id']!r}")
    # Tidings tries it again. Standard error goes into the send log.
    sys.exit("stumbled on purpose")

service, text = message.get("service"), message.get("text")
print(f"handled {message['id']!r} from {service!r}: {text!r}")
