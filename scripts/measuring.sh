# shellcheck shell=bash
# What the benchmarks share: a scratch folder, and one server at a time on loopback.
# The stores go under TMPDIR, which must be on a real disk for fsync to count.
# Set `features` before sourcing it to build Tidings with those Cargo features,
# or `tidings` to run that binary and build none.

source scripts/lib.sh
need curl curl
need jq jq

port=${PORT:-14222}
address=127.0.0.1:$port
export TIDINGS_URL=http://$address TIDINGS_API_KEY=a-key-for-this-benchmark-only

if [[ ! ${tidings:-} ]]; then
  cargo build --release --locked --target-dir target --features "${features:-}"
  tidings=target/release/tidings
fi

scratch=$(mktemp -d)
pid=
clean_up() {
  stop TERM
  rm -rf "$scratch"
}
trap clean_up EXIT

listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
check_port_is_free() { if listening "$1"; then fail "port $1 is in use: set PORT"; fi; }

Tidings_serve() { exec "$tidings" serve --listen "$address" --store "$1"; }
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

# peaks_kib PID...: the sum of their peak memory.
peaks_kib() {
  local one
  for one; do cat "/proc/$one/status"; done | awk '/^VmHWM/ { sum += $2 } END { print sum }'
}
peak_kib() { peaks_kib "$pid"; }

# record NAME RESULT PEAK_KIB: keeps the JSON result of a run whose server and store are gone.
record() {
  sync -f "$scratch" # The next server must not pay for this one's unwritten pages.
  echo "$1 $2" >&2
  jq ".peak_kib = $3" <<<"$2" >>"$scratch/$1"
}

# compare RUNS PEER PEER_LABEL TIDINGS_LABEL: calls `measure NAME`, which records a run, and prints the table.
compare() {
  local run
  [[ $1 =~ ^[1-9][0-9]*$ ]] || fail "RUNS must be a positive number"
  # Taking turns spreads the machine's drift over both.
  for ((run = 0; run < $1; run++)); do
    measure "$2"
    measure Tidings
  done

  jq -nr --slurpfile peer "$scratch/$2" --slurpfile tidings "$scratch/Tidings" --arg peer_label "$3" --arg own_label "$4" '
    def rates: map(.per_second) | sort;
    def median: rates | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
    def row($name):
      [$name, (median, rates[0], rates[-1], (map(.peak_kib) | max / 1024) | round),
        "\(median / ($peer | median) * 100 | round / 100)x"] | "| \(map(tostring) | join(" | ")) |";
    "| Server | Median messages/s | Min | Max | Peak RSS (MiB) | Ratio of medians |",
    "| --- | ---: | ---: | ---: | ---: | ---: |",
    ($peer | row($peer_label)), ($tidings | row($own_label))'
}

# median_ms PATH [CURL ARGUMENT...]: times 41 calls, each on a new connection.
median_ms() {
  for _ in {1..41}; do
    curl -fsS --noproxy '*' -o /dev/null -w '%{time_total}\n' -H "Authorization: Bearer $TIDINGS_API_KEY" \
      "$TIDINGS_URL$1" "${@:2}"
  done | sort -n | awk 'NR == 21 { printf "%.2f ms", $1 * 1000 }'
}
