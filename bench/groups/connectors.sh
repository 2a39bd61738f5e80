# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# Each connector beside a bare client that stores nothing. Every message must arrive.

parts[connectors]="smtp webhook rabbitmq postgres mariadb kafka"
far_address=127.0.0.1:$far_port

# 256 bytes. On the way in it is a whole message, and on the way out a message's data or text.
body='{"to":"queue:in","text":"'$(random_text 229)'"}'

# What every row shares

baseline() { BASELINE_URL=$url "$peers_dir/baseline" "$@"; }
# result WORK RATE [BASELINE BASELINE_RATE]
result() {
  record "$1" "$2" /s
  if (($# > 2)); then record "$3" "$4" /s; fi
}

all_sent() { (($(tally out pending) == 0)); }
has_stored() { (($(tally queue:in pending) >= $1)); }

# configure SECTION SETTING...: for the next start, which has an empty store.
configure() {
  printf '%s\n' "[$1]" "${@:2}" >"$TIDINGS_CONFIG"
  rm -rf "$store"
  sync -f "$scratch" # Tidings must not pay for the baseline's unwritten pages.
}

# send_out COUNT MESSAGE SETTING...: sets `rate`, from the resume of a full destination until it is empty.
send_out() {
  local started
  configure destinations.out "${@:3}"
  start Tidings
  api destinations/out/pause -X POST >/dev/null
  repeat "$1" "${2//\\/\\\\}" | send_lines
  expect "Pending before the resume" "$(tally out pending)" "$1"
  started=$(now_us)
  api destinations/out/resume -X POST >/dev/null
  wait_for all_sent
  rate=$(rate_since "$1" "$started")
  expect Delivered "$(tally out delivered)" "$1"
  stop TERM
}

data_message='{"to": "out", "data": '$body'}'

# take_in COUNT SETTING...: sets `rate`, from Tidings' start until all that the source held is stored.
take_in() {
  local started
  configure sources.in "${@:2}"
  started=$(now_us)
  start Tidings
  finish_taking_in "$1" "$1" "$started"
}

# finish_taking_in COUNT COUNT_TIMED STARTED
finish_taking_in() {
  wait_for has_stored "$1"
  rate=$(rate_since "$2" "$3")
  expect Stored "$(tally queue:in pending)" "$1"
  stop TERM
}

# SMTP

postfix=$services_cache/postfix

# Unpacked and not installed, which would start a mail system.
postfix_install() {
  [[ -x $postfix/usr/sbin/smtp-sink ]] && return
  (cd "$scratch" && apt-get download -qq postfix) >&2 || fail "cannot download postfix: run apt-get update"
  mkdir -p "$postfix"
  dpkg -x "$scratch"/postfix_*.deb "$postfix"
}

mails_in_sink() { tail -c 100 "$scratch/far/log" | grep -o 'mesg=[0-9]*' | tail -n 1 | cut -d= -f2; }

row_smtp() {
  local count connections=4 started bare user=()
  count=$(size CONNECTOR_MESSAGES 50000 100)
  local run=(env "LD_LIBRARY_PATH=$postfix/usr/lib/postfix")
  postfix_install
  ((EUID != 0)) || user=(-u nobody)
  far_side "${run[@]}" "$postfix/usr/sbin/smtp-sink" -c "${user[@]}" "$far_address" 100
  wait_for listening "$far_port"

  started=$(now_us)
  "${run[@]}" timeout 120 "$postfix/usr/sbin/smtp-source" -d -s "$connections" -m "$count" -l "${#body}" \
    -M example.com -f hr@example.com -t ana@example.com -S Hello "$far_address"
  bare=$(rate_since "$count" "$started")
  expect "Mails from smtp-source" "$(mails_in_sink)" "$count"

  send_out "$count" "$(jq -cn --arg text "$body" '{to: "out:ana@example.com", title: "Hello", $text}')" \
    'kind = "smtp"' "url = 'smtp://$far_address'" 'from = "hr@example.com"' "concurrency = $connections"
  expect "Mails from Tidings" $(($(mails_in_sink) - count)) "$count"
  result "SMTP out" "$rate" "Postfix's smtp-source" "$bare"
}

connectors_smtp() {
  compare "SMTP out" "Postfix's smtp-source" min 0.5
  in_turn row_smtp
}

# Webhooks

posts_received() { http "http://$far_address"; }

row_webhook() {
  local count connections=16 report answered bare before
  count=$(size CONNECTOR_MESSAGES 150000 100)
  need wrk wrk
  far_side "$peers_dir/receiver" "$far_port"
  wait_for listening "$far_port"

  report=$(wrk -t1 -c"$connections" -d"${wrk_seconds}s" --script bench/post.lua "http://$far_address" -- "$body")
  read -r answered bare <<<"${report##*$'\n'}"
  before=$(posts_received)
  ((answered > 0 && before >= answered)) || fail "the receiver counted $before posts: $report"

  send_out "$count" "$data_message" 'kind = "webhook"' "url = 'http://$far_address'" 'format = "data"' \
    "secret = 'whsec_$(head -c 24 /dev/urandom | base64)'" "concurrency = $connections"
  expect "Posts from Tidings" $(($(posts_received) - before)) "$count"
  result "Webhooks out" "$rate" wrk "$bare"
}

connectors_webhook() {
  compare "Webhooks out" wrk min 0.3
  in_turn row_webhook
}

# RabbitMQ

row_rabbitmq() {
  local count in_flight=1000 url bare_out bare_in
  count=$(size CONNECTOR_MESSAGES 150000 100)
  local load=(--messages "$count" --in-flight "$in_flight")
  services_up rabbitmq
  url=$TIDINGS_TEST_AMQP

  # This also warms the broker up, for both publishers alike.
  baseline "${load[@]}" publish in "$body" >/dev/null
  take_in "$count" 'kind = "rabbitmq"' "url = '$url'" 'queue = "in"' "prefetch = $in_flight"
  baseline --messages 0 discard in >/dev/null
  local rate_in=$rate

  bare_out=$(baseline "${load[@]}" publish bare "$body")
  bare_in=$(baseline "${load[@]}" consume bare)
  baseline --messages 0 discard bare >/dev/null

  send_out "$count" "$data_message" 'kind = "rabbitmq"' "url = '$url'" 'exchange = ""' 'routing_key = "out"' \
    'declare_queue = "out"' 'format = "data"' "concurrency = $in_flight"
  baseline --messages "$count" discard out >/dev/null
  result "RabbitMQ out" "$rate" "A lapin publisher with confirms" "$bare_out"
  result "RabbitMQ in" "$rate_in" "A lapin consumer" "$bare_in"
}

connectors_rabbitmq() {
  compare "RabbitMQ out" "A lapin publisher with confirms" min 0.7
  compare "RabbitMQ in" "A lapin consumer" min 0.7
  in_turn row_rabbitmq
}

# The outbox

postgres_sql() {
  PGPASSWORD=$(password) "$(postgres_bin)/psql" -XqtA -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$(<port)" postgres tidings
}
mariadb_sql() { mariadb --defaults-file=my.cnf --skip-column-names tidings; }

# outbox SERVER DIALECT NAME URL
outbox() {
  local count server=$1 url=$4 batch=500 bare numbers
  count=$(size CONNECTOR_MESSAGES 200000 100)
  sql() { in_folder "$server" "${server}_sql"; }
  if [[ $server == postgres ]]; then numbers="generate_series(1, $count)"; else numbers=seq_1_to_$count; fi
  # A new table each time, so that neither reader steps over the other's dead rows.
  fill() {
    sql <<<'DROP TABLE IF EXISTS tidings_outbox' 2>/dev/null
    "$tidings" outbox schema "$1" | sql
    sql <<<"INSERT INTO tidings_outbox (message) SELECT '$body' FROM $numbers"
  }

  fill "$2"
  sync -f "$scratch"
  bare=$(baseline --messages "$count" --in-flight "$batch" outbox)
  fill "$2"
  take_in "$count" 'kind = "outbox"' "url = '$url'"
  expect "Rows left" "$(sql <<<'SELECT count(*) FROM tidings_outbox')" 0
  result "Outbox in, $3" "$rate" "A select-and-delete loop" "$bare"
}

row_postgres() {
  services_up postgres
  outbox postgres postgres PostgreSQL "$TIDINGS_TEST_POSTGRES"
}

connectors_postgres() {
  compare "Outbox in, PostgreSQL" "A select-and-delete loop" min 0.5
  in_turn row_postgres
}

row_mariadb() {
  services_up mariadb
  outbox mariadb mysql MariaDB "$TIDINGS_TEST_MYSQL"
}

connectors_mariadb() {
  compare "Outbox in, MariaDB" "A select-and-delete loop" min 0.5
  in_turn row_mariadb
}

# Kafka

mock_address() { grep -Pos 'replaced with \K127\.0\.0\.1:\d+' "$scratch/far/log"; }

row_kafka() {
  # The mock keeps only the last 5 MiB of each of a topic's four partitions.
  local count kept=60000 broker partition early
  count=$(size CONNECTOR_MESSAGES 200000 20000)
  need kcat kcat
  far_side kcat -C -b ignored -t idle -X test.mock.num.brokers=1
  broker=$(wait_for mock_address)

  send_out "$count" "$data_message" 'kind = "kafka"' "brokers = '$broker'" 'topic = "out"' 'format = "data"'
  expect "Records from Tidings" "$(kcat -b "$broker" -Q -t out:0:-1 -t out:1:-1 -t out:2:-1 -t out:3:-1 |
    awk '{ sum += $NF } END { print sum }')" "$count"
  result "Kafka out, to librdkafka's mock" "$rate"

  count=$(((count < kept ? count + 3 : kept) / 4 * 4))
  for partition in {0..3}; do repeat $((count / 4)) "$body" | kcat -P -b "$broker" -t in -p "$partition"; done
  # The mock takes seconds to form a group. So the clock starts once the first records are stored.
  configure sources.in 'kind = "kafka"' "brokers = '$broker'" 'topic = "in"'
  start Tidings
  wait_for has_stored 1
  early=$(tally queue:in pending)
  ((early < count)) || fail "all $count records were stored before the clock started: too few to time"
  finish_taking_in "$count" $((count - early)) "$(now_us)"
  result "Kafka in, from librdkafka's mock" "$rate"
}

connectors_kafka() { in_turn row_kafka; }
