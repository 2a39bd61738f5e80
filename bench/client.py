"""Prints how many messages a second the Python client sends, and then works.

Usage: client.py MESSAGES, with TIDINGS_URL and TIDINGS_API_KEY set.
"""

import json
import os
import sys
import time

from tidings_client import Leased, Tidings

BATCH = 500

count = int(sys.argv[1])
texts = [f"{number:010}{os.urandom(123).hex()}" for number in range(count)]
tidings = Tidings(os.environ["TIDINGS_URL"], os.environ["TIDINGS_API_KEY"])
worker = tidings.worker("client")
arrived: list[str] = []


@worker.on()
def note(delivery: Leased) -> None:
    arrived.append(delivery["message"].get("text") or "")
    if len(arrived) == count:
        worker.stop()


started = time.perf_counter()
for first in range(0, count, BATCH):
    batch = texts[first : first + BATCH]
    tidings.send_batch({"to": "queue:client", "text": text} for text in batch)
sent = time.perf_counter()
worker.run()
worked = time.perf_counter()

if sorted(arrived) != texts:
    sys.exit("not every message arrived exactly once")
print(json.dumps({"send": count / (sent - started), "work": count / (worked - sent)}))
