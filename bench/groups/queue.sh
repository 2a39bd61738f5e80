# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with scripts/measuring.sh.
# A queue message's whole life: send, pull and ack, with 2,000 in flight.

parts[queue]=life
messages=$(size MESSAGES 1000000)
slow_messages=$(size SLOW_MESSAGES 300000) # For RabbitMQ, and for order keys.

over_http="Whole life, JSON over HTTP"
over_grpc="Whole life, gRPC"
over_keys="Whole life, 10,000 order keys"
jetstream="NATS JetStream"
quorum="RabbitMQ quorum queue"

JetStream_serve() { exec nats-server --jetstream --addr 127.0.0.1 --port "$port" --store_dir "$store"; }
JetStream_ready() { grep -q 'Server is ready' "$scratch/log"; }

life_jetstream() {
  need nats-server nats-server
  start JetStream
  record_load "$jetstream" "$peers_dir/peers" jetstream --url "nats://$address" --messages "$messages"
}

life_quorum() {
  services_up rabbitmq
  record_load "$quorum" "$peers_dir/peers" rabbitmq --url "$TIDINGS_TEST_AMQP" --messages "$slow_messages"
}

life_http() { whole_life "$over_http" "$messages"; }
life_keys() { whole_life "$over_keys" "$slow_messages" --order-keys 10000; }

life_grpc() {
  start Tidings
  record_load "$over_grpc" "$peers_dir/peers" grpc --url "$TIDINGS_URL" --key "$TIDINGS_API_KEY" --messages "$messages"
}

queue_life() {
  compare "$over_http" "$jetstream" min 2
  compare "$over_grpc" "$jetstream" min 2
  compare "$over_http" "$quorum" min 8
  compare "$over_grpc" "$quorum" min 8
  compare "$over_keys" "$quorum" min 2
  in_turn life_jetstream life_http life_grpc life_quorum life_keys
}
