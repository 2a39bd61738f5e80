# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# A store far larger than its cache, beside one a tenth of its size. Half of its ids are pending.
# At full size it takes about 20 GB of disk: the store, and for a while its backup.

parts[large]=store
large_ids=$(size IDS 20000000 20000)

# In the names of rows, so that each can be compared with itself at the other size.
full="full size"
tenth="a tenth"

fill_queue() { tidings_bench --queue "$1" --messages "${@:2}" >/dev/null; }

reject_all() {
  while (($(tally "queue:$1" pending) > 0)); do
    api "queues/$1/pull" -d '{"max": 1000}' | jq '{reject: [.deliveries[] | {token, error: "refused"}]}' |
      api "queues/$1/settle" -d @- >/dev/null
  done
}

# The messages that searches look for are the oldest, and so the last that a scan would meet.
large_fill() {
  start Tidings
  seq -f '{"id": "old-%g", "to": "queue:old", "text": "Hello"}' "$timed_calls" | send_lines
  fill_queue refused "$dead" --workers 0
  reject_all refused
  fill_queue finished $((ids - pending - dead - timed_calls))
  fill_queue waiting "$pending" --workers 0
  record_memory "Peak memory while filling, $at" VmHWM
  record "Disk, $at" "$(du -s --block-size=MB "$store" | cut -dM -f1)" MB
  stop KILL
}

large_restart() {
  local started
  started=$(now_us)
  start Tidings
  record "Ready after SIGKILL, $at" "$(ms_since "$started")" ms
  sleep 3 # The timers and the monitor have run by then.
  record_memory "Idle memory, $at" VmRSS
  expect Pending "$(tally queue:waiting pending)" "$pending"
  stop KILL
}

large_searches() {
  start Tidings
  record_call "Search by status, $at" '/v1/deliveries?status=dead'
  record_call "Search by address, $at" '/v1/deliveries?to=queue:old'
  record_call "Search by id, $at" /v1/messages/old-%d
}

large_console() {
  local csrf jar=$scratch/cookies login=$TIDINGS_URL/console/login
  start Tidings
  csrf=$(http -c "$jar" "$login" | grep -Po -m1 'name="csrf" value="\K[^"]+')
  http -b "$jar" -c "$jar" -o /dev/null -H "Origin: $TIDINGS_URL" \
    --data-urlencode "csrf=$csrf" -d "key=$TIDINGS_API_KEY" "$login"
  # A redirect to the login page would be timed in place of the page.
  expect "The console's status" "$(http -b "$jar" -o /dev/null -w '%{http_code}' "$TIDINGS_URL/console/log")" 200
  record_call "Console overview, $at" /console -b "$jar"
  record_call "Console send log, $at" /console/log -b "$jar"
}

# record_each NAME COUNT COMMAND...: its time, and that for each of the COUNT things that it handles.
record_each() {
  local started ms
  started=$(now_us)
  "${@:3}" >"$scratch/output"
  ms=$(ms_since "$started")
  record "$1 in all, $at" "$(calculate "$ms / 1000")" s ${pid:+"$(peak_kib)"}
  record "$1, $at" "$(calculate "$ms * 1000 / $2")" "µs each"
}

within_patience() { timeout --foreground "$patience" "$@"; }

large_backup() {
  start Tidings
  record_each Backup "$ids" within_patience "$tidings" backup "$scratch/backup"
}

# Into a pipe, to spare the disk another copy.
export_to_pipe() { within_patience "$tidings" export --store "$store" - | wc -c; }
large_export() { record_each Export "$ids" export_to_pipe; }

life_on_large() { whole_life "Whole life, $full" "$messages"; }
life_on_empty() { store=$scratch/store whole_life "Whole life, empty store" "$messages"; }

large_pull_and_recall() {
  start Tidings
  record_call "Pull of 100, $at" /v1/queues/waiting/pull -d '{"max": 100, "lease": "1h"}'
  record_call "Recall, $at" /v1/messages/old-%d -X DELETE
  expect "Pending after the recalls" "$(tally queue:old pending)" 0
}

# sweep NAME COUNT ARGUMENT...: a replay or a cancel, which must report that count.
sweep() {
  record_each "$1" "$2" within_patience "$tidings" "${@:3}" --json
  expect "$1" "$(jq '.replayed // .cancelled // .count' "$scratch/output")" "$2"
}

large_replay() {
  start Tidings
  sweep Replay "$dead" replay --destination queue:refused
}

large_cancel() {
  start Tidings
  sweep "Dry run of a cancel" "$pending" cancel --destination queue:waiting --dry-run
  sweep Cancel "$pending" cancel --destination queue:waiting
}

log_is_empty() { [[ $(api 'deliveries?limit=1') == *'"items":[]'* ]]; }

start_and_empty() {
  start Tidings
  pause=0.2 wait_for log_is_empty
}

# large_retention STORED
large_retention() {
  start Tidings
  within_patience "$tidings" cancel --since 2000-01-01T00:00:00Z >/dev/null # What is pending or dead would stay.
  stop TERM
  sleep 1 # Until the last of them is old enough.
  echo 'retention = "1s"' >"$TIDINGS_CONFIG"
  record_each Retention "$1" start_and_empty
}

# large_at LABEL IDS
large_at() {
  local at=$1 ids=$2 pending=$(($2 / 2)) dead=$(($2 / 200)) stored=$2 kept_store=$store patience=${PATIENCE:-1800}
  large_fill
  in_turn large_restart large_searches large_console
  attempt large_backup
  attempt large_export
  if [[ $at == "$full" ]]; then
    in_turn life_on_empty life_on_large
    stored=$((ids + runs * messages))
  fi
  attempt large_pull_and_recall
  attempt large_replay
  attempt large_cancel
  attempt large_retention "$stored"
}

large_store() {
  local what
  compare "Whole life, $full" "Whole life, empty store" min 0.7
  limit "Peak memory while filling, $full" 200
  limit "Idle memory, $full" 25
  for what in "Ready after SIGKILL" "Search by "{status,address,id} "Console "{overview,"send log"} "Pull of 100" \
    Recall Replay "Dry run of a cancel" Cancel Backup Export Retention; do
    compare "$what, $full" "$what, $tenth" max 1.5
  done
  attempt large_at "$tenth" $((large_ids / 10))
  attempt large_at "$full" "$large_ids"
}
