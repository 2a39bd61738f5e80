# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# Tidings on MongoDB beside a RabbitMQ quorum queue, each with one member.

parts[cluster]="life sizing"
cluster_messages=$(size CLUSTER_MESSAGES 100000)
sizing_messages=$(size SIZING_MESSAGES 30000)

on_mongodb="Whole life on MongoDB"

OnMongoDB_serve() { TIDINGS_STORE=$TIDINGS_TEST_MONGODB exec "$tidings" serve --listen "$address"; }
OnMongoDB_ready() { Tidings_ready; }

start_on_mongodb() {
  services_up mongodb
  start OnMongoDB
}

life_mongodb() {
  start_on_mongodb
  record_load "$on_mongodb" tidings_bench --messages "$cluster_messages"
}

cluster_life() {
  compare "$on_mongodb" "$quorum" min 0.5
  slow_messages=$cluster_messages in_turn life_quorum life_mongodb
}

# What a message, a recipient and a call cost MongoDB, in tables of their own.
cluster_sizing() {
  start_on_mongodb
  "$TIDINGS_TEST_PYTHON" bench/sizing.py "$tidings" "$sizing_messages" "$pid" "$(service_pid mongodb)" >"$scratch/sizing.md"
  mv "$scratch/sizing.md" "$out/sizing.md"
  echo "$part: wrote $out/sizing.md" >&2
}
