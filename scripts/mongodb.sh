# shellcheck shell=bash
# The MongoDB servers of scripts/services.sh, which sources this file.
# Each process has a port in PROCESS-port and its data in PROCESS-data. They share one log.

: "${services_cache:?source scripts/services.sh instead}"

# A prefix of its own, so that installing it changes no library under a running server.
mongodb_prefix=$services_cache/mongodb

mongodb_install() {
  local venv=$services_cache/python
  "$venv/bin/python" -c 'import pymongo' 2>/dev/null ||
    "$venv/bin/pip" install --quiet --disable-pip-version-check pymongo
  [[ -x $mongodb_prefix/bin/mongod && -x $mongodb_prefix/bin/mongos ]] && return
  command -v micromamba >/dev/null ||
    fail "MongoDB comes from conda-forge: install micromamba, or use compose.yaml (see docs/testing.md)"
  # The oldest version that Tidings supports.
  micromamba create --quiet --yes --prefix "$mongodb_prefix" --override-channels --channel conda-forge mongodb=8.0
}

mongo_address() { echo "127.0.0.1:$(<"$1-port")"; }

# mongo_launch PROCESS PROGRAM OPTION...
mongo_launch() {
  # Every collection and every index is a file.
  ulimit -Sn "$(ulimit -Hn)"
  launch "$1" "$mongodb_prefix/bin/$2" --bind_ip 127.0.0.1 --port "$(<"$1-port")" --nounixsocket \
    --setParameter diagnosticDataCollectionEnabled=false "${@:3}"
}

# mongod_launch PROCESS CACHE_GB OPTION...
mongod_launch() {
  mkdir -p "$1-data"
  mongo_launch "$1" mongod --dbpath "$PWD/$1-data" --wiredTigerCacheSizeGB "$2" "${@:3}"
}

# mongo_python ARG... <SCRIPT: runs the script with these functions, and with its arguments in `args`.
mongo_python() {
  "$services_cache/python/bin/python" -c '
import sys
from pymongo import MongoClient
from pymongo.errors import OperationFailure

def admin(address, **login):
    return MongoClient(address, directConnection=True, serverSelectionTimeoutMS=1000,
                       socketTimeoutMS=30000, **login).admin

def hello(address):
    return admin(address).command("hello")

def form_set(name, addresses):
    """Initiates the set if it is new. Says whether it has one primary, and the rest are secondaries."""
    states = [hello(address) for address in addresses]
    if not any("setName" in state for state in states):
        members = [{"_id": index, "host": address} for index, address in enumerate(addresses)]
        admin(addresses[0]).command("replSetInitiate", {"_id": name, "members": members})
    primaries = sum(state["isWritablePrimary"] for state in states)
    secondaries = sum(state["secondary"] for state in states)
    return primaries == 1 and secondaries == len(addresses) - 1

args = sys.argv[1:]
exec(sys.stdin.read())
' "$@"
}

# A replica set of one member, with authentication

mongodb_prepare() {
  choose_port server-port
  (umask 077 && password >keyfile)
  setting MONGODB "mongodb://tidings:$(password)@$(mongo_address server)/?replicaSet=tidings&authSource=admin"
}

mongodb_launch() {
  mongod_launch server 1 --replSet tidings --keyFile "$PWD/keyfile" --setParameter enableTestCommands=1
}

mongodb_ready() {
  mongo_python "$(mongo_address server)" <<'END'
address, password = args[0], open("../password").read()
if not form_set("tidings", [address]):
    sys.exit(1)
try:
    admin(address, username="tidings", password=password).command("ping")
except OperationFailure:
    # Until it has a user, it lets a client on loopback create one.
    admin(address).command("createUser", "tidings", pwd=password, roles=["root"])
END
}

mongodb_stop() { kill_servers; }

# A server that is no replica set, and so has no transactions

mongodb-standalone_install() { mongodb_install; }

mongodb-standalone_prepare() {
  choose_port server-port
  setting MONGODB "mongodb://$(mongo_address server)/"
}

mongodb-standalone_launch() { mongod_launch server 0.25; }
mongodb-standalone_ready() { mongo_python "$(mongo_address server)" <<<'hello(args[0])'; }
mongodb-standalone_stop() { kill_servers; }

# A replica set of three members

mongodb_members=(server-1 server-2 server-3)

mongodb_member_addresses() {
  local member
  for member in "${mongodb_members[@]}"; do mongo_address "$member"; done | paste -sd ,
}

mongodb-set_install() { mongodb_install; }

mongodb-set_prepare() {
  local member
  for member in "${mongodb_members[@]}"; do choose_port "$member-port"; done
  setting MONGODB "mongodb://$(mongodb_member_addresses)/?replicaSet=tidings"
}

mongodb-set_launch() {
  local member
  for member in "${mongodb_members[@]}"; do mongod_launch "$member" 0.25 --replSet tidings; done
}

mongodb-set_ready() {
  mongo_python "$(mongodb_member_addresses)" <<<'sys.exit(not form_set("tidings", args[0].split(",")))'
}

mongodb-set_stop() { kill_servers; }

# During an election it waits for the winner.
mongodb_kill_primary() {
  local member deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)); do
    for member in "${mongodb_members[@]}"; do
      if running "$member" &&
        mongo_python "$(mongo_address "$member")" <<<'sys.exit(not hello(args[0])["isWritablePrimary"])' 2>/dev/null; then
        end_process "$member" KILL
        return
      fi
    done
    sleep 0.1
  done
  fail "mongodb-set has no primary"
}

# A sharded cluster: a router, a config server and two shards

mongodb-shards_install() { mongodb_install; }

mongodb-shards_prepare() {
  local part
  for part in router config shard1 shard2; do choose_port "server-$part-port"; done
  setting MONGODB "mongodb://$(mongo_address server-router)/"
}

mongodb-shards_launch() {
  local shard
  mongod_launch server-config 0.25 --configsvr --replSet config
  for shard in shard1 shard2; do mongod_launch "server-$shard" 0.25 --shardsvr --replSet "$shard"; done
  mongo_launch server-router mongos --configdb "config/$(mongo_address server-config)"
}

mongodb-shards_ready() {
  mongo_python "$(mongo_address server-router)" "$(mongo_address server-config)" \
    "$(mongo_address server-shard1)" "$(mongo_address server-shard2)" <<'END'
router, config, shard1, shard2 = args
shards = {"shard1": shard1, "shard2": shard2}
if not all([form_set(name, [address]) for name, address in {"config": config, **shards}.items()]):
    sys.exit(1)
added = {shard["_id"] for shard in admin(router).command("listShards")["shards"]}
for name in sorted(shards.keys() - added):
    admin(router).command("addShard", f"{name}/{shards[name]}")
END
}

mongodb-shards_stop() { kill_servers; }
