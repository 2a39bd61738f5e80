#!/usr/bin/env bash
# The system messages of a ride-hailing app, step by step. It stops at the first answer that is wrong.
# Usage: [TIDINGS_URL=http://127.0.0.1:7470] [TIDINGS_API_KEY=…] ./story.sh
set -euo pipefail

server=${TIDINGS_URL:-http://127.0.0.1:7470}
key=${TIDINGS_API_KEY:-$(cat "$(dirname "$0")/tidings-data/api-key")}

# call METHOD PATH [JSON]
call() { curl -fsS --max-time 40 -X "$1" "$server/v1/$2" -H "Authorization: Bearer $key" ${3:+-d "$3"}; }
# quietly METHOD PATH [JSON]: for a call whose answer does not matter here.
quietly() { call "$@" >/dev/null; }
send() { quietly POST messages "$1"; }

# expect CLAIM JQ_FILTER JSON: checks the answer on standard input.
expect() {
  local found
  found=$(jq -c "$2")
  [[ $found == "$3" ]] || { echo "WRONG: $1: expected $3, found ${found:-nothing}" >&2; exit 1; }
  echo "  ok: $1"
}
# holds RECIPIENT IDS: checks an inbox, newest first.
holds() { call GET "inboxes/$1/items" | expect "$1 has $2" '[.items[].id]' "$2"; }

call GET deliveries | expect "the store is empty, as this story needs" .items '[]'

echo "A top-up arrives"
# The id is the payment's, so a wallet service that is unsure can send it again.
top_up='{"id": "topup-981", "to": "inbox:driver:42", "category": "wallet",
  "title": "Top-up received", "text": "¥200 is in your wallet.", "data": {"amount": 200}}'
call POST messages "$top_up" | expect "the first send is stored" .duplicate false
call POST messages "$top_up" | expect "the second is a duplicate" .duplicate true
holds driver:42 '["topup-981"]'
call GET inboxes/driver:42/items/topup-981 | expect "it is from the system sender" .sender.name '"Ride Support"'

echo "A notice goes to every driver"
# It reaches each name that starts with "driver:". Whoever comes within 30 days collects it, and keeps it.
send '{"id": "fares", "to": "broadcast:driver", "title": "New night fares", "text": "Trips after 23:00 now pay 15% more."}'
call GET messages/fares | expect "it is stored once, in nobody's inbox yet" '[(.deliveries | length), .collected]' '[1,0]'
holds driver:42 '["fares","topup-981"]'
holds driver:43 '["fares"]'
holds rider:7 '[]'
quietly POST inboxes/driver:43/mark '{"ids": ["fares"], "read": true}'
call GET messages/fares | expect "two collected it, and one read it" '[.collected, .read]' '[2,1]'

echo "An offer runs out before any rider comes"
send '{"id": "offer", "to": "broadcast:rider", "title": "Half price, right now", "ttl": "1s"}'
sleep 1.1
holds rider:7 '[]'
call GET messages/offer | expect "nobody collected it" .collected 0

echo "A new driver signs up"
# With joined_at, the notices from before do not greet them. It is in milliseconds or RFC 3339.
quietly PATCH inboxes/driver:77/profile "$(jq -n '{joined_at: (now * 1000 | floor)}')"
send '{"id": "rain", "to": "broadcast:driver", "title": "Heavy rain tonight", "text": "Please drive with care."}'
holds driver:77 '["rain"]'

echo "One driver follows the airport"
quietly PUT inboxes/driver:42/topics/airport
send '{"id": "terminal", "to": "topic:airport", "sender": {"name": "Airport desk"},
  "title": "Cars wanted at Terminal 2", "text": "Three flights have just landed."}'
holds driver:42 '["terminal","rain","fares","topup-981"]'
holds driver:43 '["rain","fares"]'

echo "The app polls twice at once"
# A poll takes what is unseen and marks it seen, in one step.
{
  call POST inboxes/driver:42/poll &
  call POST inboxes/driver:42/poll
  wait $!
} | jq -s . | expect "between them, they get each item once" '[.[].items[].id] | sort' '["fares","rain","terminal","topup-981"]'
call POST inboxes/driver:42/poll | expect "the next poll gets nothing" .items '[]'

echo "The rain warning is taken back"
quietly DELETE messages/rain
holds driver:42 '["terminal","fares","topup-981"]'
holds driver:77 '[]'

echo "A driver deletes a notice, then closes their account"
send '{"id": "payout-12", "to": "inbox:driver:43", "text": "¥860 was paid to the card ending 0042."}'
quietly DELETE inboxes/driver:43/items/fares
holds driver:43 '["payout-12"]'
quietly DELETE inboxes/driver:43
holds driver:43 '[]'
call GET messages/payout-12 | expect "the log has lost what was theirs alone" '[.type, .text]' '["erased",null]'
holds driver:42 '["terminal","fares","topup-981"]'

echo "The end"
