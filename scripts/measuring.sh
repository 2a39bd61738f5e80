# shellcheck shell=bash
# What the groups of scripts/bench share: sizes, runs that may fail alone, one server at a time, and the results.
# A group lists its parts in `parts[GROUP]`, and has a function GROUP_PART for each.

source scripts/services.sh
export LC_ALL=C.UTF-8 # Numbers need a decimal point.

runs=${RUNS:-3}
scale=${SCALE:-1}
[[ $runs =~ ^[1-9][0-9]*$ ]] || fail "RUNS must be a positive whole number"
[[ $scale =~ ^[0-9]*\.?[0-9]+$ && $scale == *[1-9]* ]] || fail "SCALE must be a positive number, such as 0.1"

out=${OUT:-target/bench}
results=$out/results.jsonl
invocation=$(date -u +%FT%T.%3NZ)
part=

port=${PORT:-14222}
address=127.0.0.1:$port
export TIDINGS_URL=http://$address TIDINGS_API_KEY=a-key-for-this-benchmark-only
auth="Authorization: Bearer $TIDINGS_API_KEY"
tidings=${TIDINGS:-target/release/tidings}
# shellcheck disable=SC2034 # The groups use it.
peers_dir=$(realpath -m "${PEERS_DIR:-bench/target/release}")

prepare() {
  need curl curl
  need jq jq
  [[ ${TIDINGS:-} ]] || cargo build --release --locked --target-dir target --features full
  [[ ${PEERS_DIR:-} ]] || cargo build --release --locked --target-dir bench/target --manifest-path bench/Cargo.toml
  [[ -x $tidings ]] || fail "$tidings is not a program"
  ulimit -Sn "$(ulimit -Hn)"
  mkdir -p "$out"
}

# size VARIABLE DEFAULT [LEAST]: the variable if it is set, or else the default times SCALE.
size() {
  if [[ ${!1:-} ]]; then
    [[ ${!1} =~ ^[1-9][0-9]*$ ]] || fail "$1 must be a positive whole number"
    echo "${!1}"
  else
    awk -v size="$2" -v scale="$scale" -v least="${3:-1}" 'BEGIN { size *= scale; printf "%d\n", size < least ? least : size }'
  fi
}

calculate() { jq -n "$1"; }
repeat() { awk -v count="$1" -v line="$2" 'BEGIN { while (count--) print line }'; }
random_text() { head -c $(($1 * 2)) /dev/urandom | base64 -w0 | tr -d +/ | cut -c "1-$1"; }
expect() { [[ $2 == "$3" ]] || fail "$1: $2 in place of $3"; }
now_us() { echo "${EPOCHREALTIME/[.,]/}"; }
rate_since() { echo $(($1 * 1000000 / ($(now_us) - $2))); }
ms_since() { calculate "$(($(now_us) - $1)) / 1000"; }

# wait_for COMMAND...: for `patience` seconds, trying every `pause`.
wait_for() {
  local deadline=$((SECONDS + ${patience:-120}))
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up on: $*"
    sleep "${pause:-0.05}"
  done
}

# Runs

# attempt COMMAND...: runs it with a scratch folder and servers of its own. A failure is noted, and ends nothing else.
# Its store is empty, unless `kept_store` names one that outlives it.
attempt() {
  local status
  set +e # After `||`, bash would ignore `set -e` in all that the command calls.
  (run_then_clean_up "$@")
  status=$?
  set -e
  ((status != 0)) || return 0
  echo "$part failed in: $*" >&2
  append failure --arg name "$*"
}

run_then_clean_up() {
  set -e
  pid='' instance='' scratch=$(mktemp -d)
  store=${kept_store:-$scratch/store}
  export TIDINGS_CONFIG=$scratch/tidings.toml
  trap clean_up EXIT
  : >"$TIDINGS_CONFIG"
  "$@"
}

clean_up() {
  (($? == 0)) || tail -n 5 "$scratch"/{,far/}log ${instance:+"$instance"/*/log} >&2 2>/dev/null || true
  stop TERM
  far_side_stop
  services_down
  rm -rf "$scratch"
  sync -f "${scratch%/*}" # The next server must not pay for this one's unwritten pages.
}

# in_turn FUNCTION...: attempts each, RUNS times. Taking turns spreads the machine's drift over all.
in_turn() {
  local run side
  for ((run = 0; run < runs; run++)); do
    for side; do attempt "$side"; done
  done
}

# Results

# append KIND JQ_ARGUMENT...
append() {
  jq -cn --arg started "$invocation" --arg part "$part" --arg scale "$scale" --arg kind "$1" "${@:2}" '$ARGS.named' >>"$results"
}

# record NAME VALUE UNIT [PEAK_KIB]: one run's figure.
record() {
  [[ $2 =~ ^-?[0-9][0-9.e+-]*$ ]] || fail "$1: '$2' is not a figure"
  printf '%s: %s: %.6g %s\n' "$part" "$1" "$2" "$3" >&2
  append run --arg name "$1" --argjson value "$2" --arg unit "$3" --argjson peak_kib "${4:-null}"
}

# record_load NAME COMMAND...: the rate that a load generator prints. It fails unless each message arrived exactly once.
record_load() {
  local rate
  rate=$("${@:2}" | jq -e .per_second)
  record "$1" "$rate" /s "$(peak_kib)"
}

# compare NAME PEER_NAME [min|max RATIO]: a row of the table. Name it before its runs, so that it shows if they fail.
compare() { append row --arg name "$1" --arg peer "$2" --arg bound "${3:-}" --argjson target "${4:-null}"; }

# limit NAME MAX: a row whose target is in its own unit.
limit() { compare "$1" '' max "$2"; }

# Servers

listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
check_port_is_free() { if listening "$1"; then fail "port $1 is in use: set PORT"; fi; }
http() { curl -fsS --noproxy '*' --max-time 60 "$@"; }

# start NAME: runs NAME_serve, and waits for NAME_ready.
start() {
  local deadline=$((SECONDS + 120))
  check_port_is_free "$port"
  "$1_serve" >"$scratch/log" 2>&1 &
  pid=$!
  until "$1_ready" &>/dev/null; do
    if [[ ! -d /proc/$pid ]] || ((SECONDS >= deadline)); then fail "$1 did not start"; fi
    sleep 0.01
  done
}

# stop SIGNAL
stop() {
  if [[ $pid ]] && kill -s "$1" "$pid" 2>/dev/null; then wait "$pid" 2>/dev/null || true; fi
  pid=
}

far_port=$((port + 1))

# far_side COMMAND...: runs the one sink that a row sends to, with its output in far/log.
far_side() {
  check_port_is_free "$far_port"
  mkdir "$scratch/far"
  (cd "$scratch/far" && launch server "$@")
}

far_side_stop() {
  [[ ! -d $scratch/far ]] || (cd "$scratch/far" && end_process server TERM)
}

service_pid() { cut -d ' ' -f 1 "$instance/$1/server.process"; }

# memory_kib FIELD: its sum over the servers of this attempt.
memory_kib() {
  local one name
  {
    [[ ! $pid ]] || echo "$pid"
    for name in rabbitmq mongodb; do
      if [[ $instance && -d $instance/$name ]]; then family "$(service_pid "$name")"; fi
    done
  } | while read -r one; do cat "/proc/$one/status"; done | awk -v field="$1:" '$1 == field { sum += $2 } END { print sum }'
}
peak_kib() { memory_kib VmHWM; }

# record_memory NAME FIELD
record_memory() { record "$1" "$(calculate "$(memory_kib "$2") * 1024 / 1e6")" MB; }

# Tidings

Tidings_serve() { exec "$tidings" serve --listen "$address" --store "$store"; }
Tidings_ready() { http --max-time 1 "$TIDINGS_URL/readyz"; }

api() { http -H "$auth" "$TIDINGS_URL/v1/$1" "${@:2}"; }
send_lines() { "$tidings" send --file - >/dev/null; }
tidings_bench() { timeout --foreground "${patience:-600}" "$tidings" bench --json "$@"; }

# whole_life NAME MESSAGES [FLAG...]
whole_life() {
  start Tidings
  record_load "$1" tidings_bench --messages "${@:2}"
}

# tally DESTINATION FIELD: without jq, whose start takes enough CPU to show in the rates.
tally() {
  local pattern="\"name\":\"$1\"[^}]*\"$2\":([0-9]+)"
  if [[ $(api destinations) =~ $pattern ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi
}

# median_ms COUNT PATH [CURL_ARGUMENT...]: times calls, one after the other on one connection.
# Each call's number takes the place of a %d. Set `call_numbers` for others than 1 to COUNT.
median_ms() {
  local number calls=() call=("$TIDINGS_URL$2" "${@:3}")
  for number in ${call_numbers:-$(seq "$1")}; do
    calls+=(--next -fsS --noproxy '*' --max-time 60 -o /dev/null -w '%{time_total}\n' -H "$auth" "${call[@]//%d/$number}")
  done
  curl --fail-early "${calls[@]:1}" | jq -s 'sort | .[length / 2 | floor] * 1000'
}

# record_call NAME PATH [CURL_ARGUMENT...]
timed_calls=41
record_call() {
  local ms
  ms=$(median_ms "$timed_calls" "${@:2}")
  record "$1" "$ms" ms
}
