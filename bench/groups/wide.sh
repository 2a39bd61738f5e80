# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# Loads that nothing was tuned to, with no peer. Each runs once.

parts[wide]="loads python typescript"

named_by_flags() { whole_life "$*" "${@:2}"; }

# wide_load MESSAGES FLAG...
wide_load() {
  local count
  count=$(size WIDE_MESSAGES "$1" 10)
  attempt named_by_flags --messages "$count" "${@:2}"
}

wide_loads() {
  wide_load 5000 --batch 1 --in-flight 1
  wide_load 50000 --batch 1 --in-flight 1000
  wide_load 500000 --body-bytes 20
  wide_load 1000 --body-bytes 500000
  wide_load 300000 --order-keys 1
  wide_load 300000 --order-keys 1000000
  wide_load 200000 --queues 1000
  wide_load 200000 --fail 0.1
  wide_load 200000 --shuffle
}

# record_client LANGUAGE COMMAND...
record_client() {
  local count rates
  count=$(size CLIENT_MESSAGES 30000)
  start Tidings
  rates=$(timeout --foreground 300 "${@:2}" "$count")
  expect Delivered "$(tally queue:client delivered)" "$count"
  record "$1 client, sends in batches of 500" "$(jq .send <<<"$rates")" /s "$(peak_kib)"
  record "$1 client, one worker" "$(jq .work <<<"$rates")" /s "$(peak_kib)"
}

wide_python() { PYTHONPATH=clients/python/src record_client Python python3 bench/client.py; }

wide_typescript() {
  need npm npm
  (cd clients/typescript && { [[ -d node_modules ]] || npm ci; } && npm run --silent prepack) >&2
  record_client TypeScript node bench/client.mjs
}
