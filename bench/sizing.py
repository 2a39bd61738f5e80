"""Prints what a message, a recipient and a call cost MongoDB, from its own statistics.

`scripts/bench cluster/sizing` runs it on an empty store that nothing else uses.
Usage: sizing.py TIDINGS_BINARY MESSAGES TIDINGS_PID MONGOD_PID
"""

import http.client
import json
import os
import random
import string
import subprocess
import sys
import time
import uuid
from collections import Counter
from pathlib import Path
from statistics import median, median_low
from urllib.parse import urlsplit

from pymongo import MongoClient

COLLECTIONS = ["ids", "messages", "deliveries", "records"]
MEASURES = ["documents", "data", "storage", "indexes"]
BODY_BYTES = 256  # As `tidings bench` sends.
BATCH = 1000
LONE_CALLS = 101
# What this script and the drivers ask for their own needs.
NOT_COUNTED = {"serverStatus", "hello", "isMaster"}

binary, count = sys.argv[1], int(sys.argv[2])
pids = {"Tidings": sys.argv[3], "mongod": sys.argv[4]}
mongo = MongoClient(os.environ["TIDINGS_TEST_MONGODB"])
oplog = mongo.local["oplog.rs"]


def tidings(*arguments, lines=""):
    command = [binary, *arguments]
    subprocess.run(command, input=lines, text=True, stdout=subprocess.DEVNULL, check=True, timeout=600)


def message(to):
    text = "".join(random.choices(string.ascii_letters + string.digits, k=BODY_BYTES))
    return {"id": str(uuid.uuid4()), "to": to, "text": text}


def send_to_each(recipients):
    for start in range(0, len(recipients), BATCH):
        batch = [message(f"inbox:user:{number}") for number in recipients[start : start + BATCH]]
        tidings("send", "--file", "-", lines=json.dumps(batch))


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def bytes_in_use(table):
    blocks = table["block-manager"]
    return blocks["file size in bytes"] - blocks["file bytes available for reuse"]


def sizes():
    # A checkpoint writes the pages out, and frees those of the one before it.
    for _ in range(2):
        mongo.admin.command("fsync")
    found = Counter()
    for name in COLLECTIONS:
        stats = next(mongo.tidings[name].aggregate([{"$collStats": {"storageStats": {}}}]))["storageStats"]
        found[name, "documents"] = stats["count"]
        found[name, "data"] = stats["size"]
        found[name, "storage"] = bytes_in_use(stats["wiredTiger"])
        found[name, "indexes"] = sum(map(bytes_in_use, stats["indexDetails"].values()))
    return found


def oplog_bytes_after(start):
    if oplog.find_one(sort=[("$natural", 1)])["ts"] > start:
        sys.exit("the oplog rolled over during the run: lower SIZING_MESSAGES")
    total = {"$group": {"_id": None, "bytes": {"$sum": {"$bsonSize": "$$ROOT"}}}}
    return next(oplog.aggregate([{"$match": {"ts": {"$gt": start}}}, total]))["bytes"]


def cost_of(work):
    sizes_before = sizes()
    start = oplog.find_one(sort=[("$natural", -1)])["ts"]
    cpu_before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    work()
    cost = Counter({name: cpu_seconds(pid) - cpu_before[name] for name, pid in pids.items()})
    cost["oplog"] = oplog_bytes_after(start)
    cost.update(sizes())
    cost.subtract(sizes_before)
    return cost


def table(header, rows):
    print()
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def print_sizes(title, cost, collections):
    rows = {name: [cost[name, measure] / count for measure in MEASURES] for name in collections}
    if len(rows) > 1:
        rows["All"] = [sum(column) for column in zip(*rows.values())]
    table(
        [title, "Documents", "Data (bytes)", "Storage (bytes)", "Indexes (bytes)"],
        [[name, f"{documents:.2f}", *map(round, rest)] for name, (documents, *rest) in rows.items()],
    )


def print_costs():
    queued = cost_of(lambda: tidings("bench", "--messages", str(count)))
    first = cost_of(lambda: send_to_each(random.sample(range(count), count)))
    second = cost_of(lambda: send_to_each(random.sample(range(count), count)))
    # An inbox's first message also pays for the inbox.
    first.subtract(second)
    messages = {"A queue message's whole life": queued, "An inbox message": second}

    for title, cost in messages.items():
        print_sizes(title, cost, COLLECTIONS)
    print_sizes("A recipient, without items", first, ["records"])
    table(
        [f"Mean of {count}", "Oplog (bytes, uncompressed)", *(f"{name} CPU (µs)" for name in pids)],
        [
            [title, round(cost["oplog"] / count), *(round(cost[name] / count * 1e6) for name in pids)]
            for title, cost in messages.items()
        ],
    )


def commands_so_far():
    commands = mongo.admin.command("serverStatus")["metrics"]["commands"]
    return Counter(
        {name: one["total"] for name, one in commands.items() if isinstance(one, dict) and name not in NOT_COUNTED}
    )


def print_lone_calls():
    connection = http.client.HTTPConnection(urlsplit(os.environ["TIDINGS_URL"]).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {os.environ['TIDINGS_API_KEY']}"}
    samples = {}

    def call(title, path, body=None):
        before, started = commands_so_far(), time.perf_counter()
        connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
        response = connection.getresponse()
        answer, seconds = response.read(), time.perf_counter() - started
        if response.status >= 300:
            sys.exit(f"{path} answered {response.status}: {answer.decode()}")
        time.sleep(0.01)  # The news for other nodes is written after the answer.
        samples.setdefault(title, []).append((seconds, commands_so_far() - before))
        return json.loads(answer)

    for _ in range(LONE_CALLS):
        call("Send to a queue", "/v1/messages", message("queue:lone"))
        [delivery] = call("Pull", "/v1/queues/lone/pull", {"max": 1})["deliveries"]
        call("Settle", "/v1/queues/lone/settle", {"ack": [delivery["token"]]})
        call("Send to an inbox", "/v1/messages", message("inbox:lone"))
        call("Inbox page of 20", "/v1/inboxes/lone/items")

    rows = []
    for title, calls in samples.items():
        seconds, commands = zip(*calls)
        # The median leaves out what Tidings does once a second anyway.
        usual = +Counter({name: median_low(one[name] for one in commands) for name in sum(commands, Counter())})
        which = ", ".join(f"{times} {name}" for name, times in sorted(usual.items()))
        rows.append([title, f"{median(seconds) * 1000:.2f}", sum(usual.values()), which])
    table([f"A lone call, median of {LONE_CALLS}", "Time (ms)", "Commands", "Which"], rows)


print_costs()
print_lone_calls()
