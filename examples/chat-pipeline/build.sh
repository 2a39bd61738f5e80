#!/usr/bin/env bash
# Builds the three producers from proto/common/message.proto, with Debian's packages and no network.
# Usage: ./build.sh [FOLDER]   The default is build, beside this file.
set -euo pipefail

example=$(realpath "$(dirname "$0")")
out=$(realpath -m "${1:-$example/build}")
java_runtime=/usr/share/java/protobuf.jar

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p "$out" java go/src python

protoc --proto_path="$example/../../proto" --java_out=java --go_out=go/src --python_out=python common/message.proto

javac -nowarn --class-path $java_runtime --source-path java -d classes "$example/producers/Producer.java"
echo "Class-Path: $java_runtime" >manifest
jar --create --file "$out/java-producer.jar" --manifest manifest --main-class Producer -C classes .

# Debian keeps Go libraries in a GOPATH, not as modules.
GO111MODULE=off GOPATH=$scratch/go:/usr/share/gocode CGO_ENABLED=0 \
  go build -o "$out/go-producer" "$example/producers/producer.go"

# Only Debian's own Python sees python3-protobuf.
cp "$example/producers/producer.py" python/__main__.py
/usr/bin/python3 -m zipapp python --python /usr/bin/python3 --output "$out/python-producer"
