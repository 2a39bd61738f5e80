# shellcheck shell=bash
# What the benchmarks share: a scratch folder, and one server at a time on loopback.
# The stores go under TMPDIR, which must be on a real disk for fsync to count.
# Set `features` before sourcing it to build Tidings with those Cargo features.

source scripts/lib.sh
need curl curl
need jq jq

port=${PORT:-14222}
address=127.0.0.1:$port
export TIDINGS_URL=http://$address TIDINGS_API_KEY=a-key-for-this-benchmark-only

cargo build --release --locked --target-dir target --features "${features:-}"

scratch=$(mktemp -d)
pid=
clean_up() {
  stop TERM
  rm -rf "$scratch"
}
trap clean_up EXIT

listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
check_port_is_free() { if listening "$1"; then fail "port $1 is in use: set PORT"; fi; }

Tidings_serve() { exec target/release/tidings serve --listen "$address" --store "$1"; }
Tidings_ready() { curl -fs --noproxy '*' --max-time 1 -o /dev/null "$TIDINGS_URL/readyz"; }

# start NAME: runs NAME_serve on the scratch store, and waits for NAME_ready.
start() {
  local deadline=$((SECONDS + 30))
  check_port_is_free "$port"
  "$1_serve" "$scratch/store" >"$scratch/log" 2>&1 &
  pid=$!
  until "$1_ready"; do
    if [[ ! -d /proc/$pid ]] || ((SECONDS >= deadline)); then fail "$1 did not start: $(tail "$scratch/log")"; fi
    sleep 0.01
  done
}

# stop SIGNAL
stop() {
  if [[ $pid ]] && kill -s "$1" "$pid" 2>/dev/null; then wait "$pid" 2>/dev/null || true; fi
  pid=
}

peak_kib() { awk '/^VmHWM/ { print $2 }' "/proc/$pid/status"; }

# median_ms PATH [CURL ARGUMENT...]: times 41 calls, each on a new connection.
median_ms() {
  for _ in {1..41}; do
    curl -fsS --noproxy '*' -o /dev/null -w '%{time_total}\n' -H "Authorization: Bearer $TIDINGS_API_KEY" \
      "$TIDINGS_URL$1" "${@:2}"
  done | sort -n | awk 'NR == 21 { printf "%.2f ms", $1 * 1000 }'
}
