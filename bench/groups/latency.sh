# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# Latency: of one send on an idle server, and from send to worker at half of full load.

parts[latency]="idle load"
latency_seconds=$(size LATENCY_SECONDS 600 2)
retention=${RETENTION:-10s}

send_one_at_a_time() { median_ms "$lone_sends" /v1/messages -d "$(message queue:lone)"; }

idle_fsync() { record "One fsync" "$(python3 bench/fsync.py "$scratch" "$lone_sends")" ms; }

idle_send() {
  local ms
  start Tidings
  ms=$(send_one_at_a_time)
  expect Stored "$(tally queue:lone pending)" "$lone_sends"
  record "One send on an idle server" "$ms" ms
}

# With --daemonize, the process that we start and stop is the server's own.
Traced_serve() {
  exec strace --daemonize --follow-forks --trace=fsync,fdatasync --output="$scratch/syncs" \
    "$tidings" serve --listen "$address" --store "$store"
}
Traced_ready() { Tidings_ready; }
syncs_so_far() { awk '/sync\(/ { count++ } END { print count + 0 }' "$scratch/syncs"; }

idle_syncs() {
  local before
  need strace strace
  start Traced
  before=$(syncs_so_far)
  send_one_at_a_time >/dev/null
  record "Syncs for each send" "$(calculate "($(syncs_so_far) - $before) / $lone_sends")" syncs
}

latency_idle() {
  compare "One send on an idle server" "One fsync"
  limit "Syncs for each send" 1.1
  in_turn idle_fsync idle_send idle_syncs
}

# Runs once. RATE takes the place of half of the measured full load.
latency_load() {
  local rate figures figure
  limit "Send to worker, p99" 10
  limit "Send to worker, max" 100
  if [[ ! ${RATE:-} ]]; then
    start Tidings
    rate=$(tidings_bench --messages "$messages" | jq -e .per_second)
    record "Full load" "$rate" /s "$(peak_kib)"
    stop TERM
    rm -r "$store"
    sync -f "$scratch"
  fi
  rate=${RATE:-$(calculate "$rate / 2 | floor")}

  echo "retention = '$retention'" >"$TIDINGS_CONFIG"
  start Tidings
  figures=$(patience=$((latency_seconds * 2 + 60)) tidings_bench --rate "$rate" --seconds "$latency_seconds")
  record "Load offered for $latency_seconds s" "$rate" /s "$(peak_kib)"
  for figure in p50 p99 max; do record "Send to worker, $figure" "$(jq ".${figure}_ms" <<<"$figures")" ms; done
  record "Disk at the end, with a retention of $retention" "$(du -s --block-size=MB "$store" | cut -dM -f1)" MB
}
