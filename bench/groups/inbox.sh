# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# Inboxes: calls beside ntfy's, the cost of many inboxes and long ones, and open streams.

parts[inbox]="calls stored streams"
inboxes=$(size INBOXES 1000000 100)
long_inbox=$(size ITEMS 100000 100)
streams=$(size STREAMS 10000)
readers=$(size READERS 1000)
recipients=$(size RECIPIENTS 10000) # Of the sends that are compared with ntfy's.
lone_sends=$(size LONE_SENDS 1000 20)
wrk_seconds=$(size WRK_SECONDS 3)

wrk_connections=64
page=20
text=$(random_text 256)

message() { echo '{"to": "'"$1"'", "title": "Top-up received", "text": "'"$text"'"}'; }

# fill_inboxes ADDRESS INBOXES ITEMS_EACH: a %d in the address is the inbox's number.
fill_inboxes() {
  awk -v message="$(message "$1")\n" -v inboxes="$2" -v each="$3" \
    'BEGIN { for (n = 0; n < inboxes * each; n++) printf message, n % inboxes }' | send_lines
}

# record_wrk NAME COUNT PATH [BODY]: sets `answered`. ntfy gets no key, since it runs without access control.
record_wrk() {
  local report rate key=(-H "$auth")
  need wrk wrk
  [[ $1 != ntfy* ]] || key=()
  report=$(wrk -t1 -c"$wrk_connections" -d"${wrk_seconds}s" "${key[@]}" --script bench/random.lua "http://$address" -- "${@:2}")
  read -r answered rate <<<"${report##*$'\n'}"
  record "$1" "$rate" /s "$(peak_kib)"
}

# record_sends NAME INBOXES
record_sends() {
  local before stored
  before=$(tally inbox delivered)
  record_wrk "$1" "$2" /v1/messages "$(message inbox:user:%d)"
  stored=$(($(tally inbox delivered) - before))
  # wrk does not wait for its last answers.
  ((answered <= stored && stored <= answered + wrk_connections)) || fail "$answered sends were answered, and $stored stored"
}

# Beside ntfy

ntfy_prefix=$services_cache/ntfy

ntfy_install() {
  need sqlite3 sqlite3
  [[ -x $ntfy_prefix/bin/ntfy ]] && return
  command -v micromamba >/dev/null || fail "ntfy comes from conda-forge: install micromamba"
  micromamba create --quiet --yes --prefix "$ntfy_prefix" --override-channels --channel conda-forge ntfy=2.21 >&2
}

# Batched writes and the write-ahead log, for speed: it answers before it stores. No limit holds back the one client.
Ntfy_serve() {
  : >"$scratch/ntfy.yml"
  exec "$ntfy_prefix/bin/ntfy" serve --config "$scratch/ntfy.yml" --listen-http "$address" --log-level warn \
    --cache-file "$scratch/ntfy.db" --cache-batch-size 1000 --cache-batch-timeout 1s \
    --cache-startup-queries 'pragma journal_mode = WAL; pragma synchronous = normal; pragma temp_store = memory; pragma busy_timeout = 15000;' \
    --visitor-request-limit-exempt-hosts 127.0.0.1 --visitor-subscription-limit 100000 \
    --global-topic-limit $((readers + recipients + 1))
}
Ntfy_ready() { http --max-time 1 "http://$address/v1/health"; }
ntfy_has_stored() { (($(sqlite3 -readonly "$scratch/ntfy.db" 'SELECT count(*) FROM messages') == $1)); }

calls_ntfy() {
  ntfy_install
  start Ntfy
  http -H 'Title: Top-up received' -d "$text" "http://$address/reader-[0-$((readers - 1))]?n=[1-$page]" >/dev/null
  wait_for ntfy_has_stored $((readers * page))
  expect "Messages in a poll" "$(http "http://$address/reader-0/json?poll=1" | wc -l)" "$page"
  record_wrk "ntfy, polls of 20" "$readers" '/reader-%d/json?poll=1'
  record_wrk "ntfy, sends" "$recipients" '/user-%d?title=Top-up+received' "$text"
}

calls_tidings() {
  start Tidings
  fill_inboxes inbox:reader:%d "$readers" "$page"
  expect "Items on a page" "$(api inboxes/reader:0/items | jq '.items | length')" "$page"
  record_wrk /healthz 1 /healthz
  record_wrk "Inbox counts" "$readers" /v1/inboxes/reader:%d/counts
  record_wrk "Inbox pages of 20" "$readers" /v1/inboxes/reader:%d/items
  record_sends "Inbox sends" "$recipients"
}

inbox_calls() {
  compare "Inbox sends" "ntfy, sends" min 2
  compare "Inbox pages of 20" "ntfy, polls of 20" min 2
  compare "Inbox counts" /healthz min 0.5
  in_turn calls_ntfy calls_tidings
}

# With many inboxes stored

# The pages in use, since free ones would hide growth from the file's size.
stored_bytes() {
  sqlite3 -readonly "$store/tidings.db" \
    'SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size'
}

# record_cost NAME ADDRESS: sends one message at a time. A %d is a random inbox's number.
record_cost() {
  local before call_numbers
  call_numbers=$(shuf -rn "$lone_sends" -i "0-$((inboxes - 1))")
  before=$(stored_bytes)
  record_call "$1, time" /v1/messages -d "$(message "$2")"
  record "$1, disk" $((($(stored_bytes) - before) / lone_sends)) B
}

# record_reading RECIPIENT ITEMS: the deep page starts after four fifths of the items.
record_reading() {
  local inbox=/v1/inboxes/$1 left=$(($2 * 4 / 5)) cursor=''
  for (( ; left > 0; left -= 1000)); do
    cursor=$("$tidings" inbox "$1" --json --limit $((left < 1000 ? left : 1000)) ${cursor:+--cursor "$cursor"} | jq -er .next)
  done
  record_call "First page, $1 inbox" "$inbox/items"
  record_call "Deep page, $1 inbox" "$inbox/items" --url-query "cursor=$cursor"
  record_call "Counts, $1 inbox" "$inbox/counts"
}

stored_run() {
  start Tidings
  # To a group that nobody is in, so that the inboxes have nothing to collect.
  record_cost "A broadcast" broadcast:driver
  record_cost "A direct message" inbox:user:%d
  record_reading short 100
  record_reading long "$long_inbox"
  record_sends "Sends to $inboxes stored inboxes" "$inboxes"
}

inbox_stored() {
  local what
  need sqlite3 sqlite3
  for what in time disk; do compare "A broadcast, $what" "A direct message, $what" max 2; done
  for what in "First page" "Deep page" Counts; do compare "$what, long inbox" "$what, short inbox" max 1.5; done
  start Tidings
  fill_inboxes inbox:user:%d "$inboxes" 1
  fill_inboxes inbox:short 1 100
  fill_inboxes inbox:long 1 "$long_inbox"
  stop TERM
  kept_store=$store in_turn stored_run
}

# Streams

streams_time="A broadcast to $streams streams"
streams_memory="Peak memory with $streams streams"

streams_run() {
  local ms
  start Tidings
  ms=$("$peers_dir/streams" --address "$address" --streams "$streams" --rounds 1 | awk '{ print $(NF - 1) }')
  record "$streams_time" "$ms" ms
  record_memory "$streams_memory" VmHWM
}

inbox_streams() {
  limit "$streams_time" 1000
  limit "$streams_memory" 300
  in_turn streams_run
}
