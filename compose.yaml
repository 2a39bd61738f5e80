# The servers of scripts/test-services, for people with Docker. docs/testing.md has their URLs.
# The passwords are public, so keep the ports on 127.0.0.1.
name: tidings-services

x-patience: &patience
  interval: 2s
  timeout: 10s
  retries: 60

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tidings
      POSTGRES_PASSWORD: tidings
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tidings]

  mariadb:
    image: mariadb:10.11
    environment:
      MARIADB_ROOT_PASSWORD: tidings
      MARIADB_DATABASE: tidings
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      <<: *patience
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]

  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq # Its data is filed under this name.
    environment:
      RABBITMQ_DEFAULT_USER: tidings
      RABBITMQ_DEFAULT_PASS: tidings
    ports: ["127.0.0.1:5672:5672"]
    healthcheck:
      <<: *patience
      # Its own tools, run as root, could write a cookie that the server cannot read.
      test: [CMD, bash, -c, ": <>/dev/tcp/127.0.0.1/5672"]

  mailpit:
    image: axllent/mailpit:v1.30
    environment:
      MP_DATABASE: /data/mail.db
      MP_MAX_MESSAGES: "0"
      MP_DISABLE_VERSION_CHECK: "true"
      MP_SMTP_DISABLE_RDNS: "true"
    volumes: [/data]
    ports: ["127.0.0.1:1025:1025", "127.0.0.1:8025:8025"]
    healthcheck:
      <<: *patience
      test: [CMD, /mailpit, readyz]

  mongodb:
    image: mongo:8.0
    environment:
      MONGO_INITDB_ROOT_USERNAME: tidings
      MONGO_INITDB_ROOT_PASSWORD: tidings
    # With authentication, even a replica set of one member needs a key file.
    entrypoint:
      - bash
      - -ec
      - |
        echo tidings >/etc/mongodb.key
        chown mongodb /etc/mongodb.key
        chmod 400 /etc/mongodb.key
        exec docker-entrypoint.sh mongod --replSet tidings --keyFile /etc/mongodb.key --bind_ip_all \
          --wiredTigerCacheSizeGB 1 --setParameter enableTestCommands=1 \
          --setParameter diagnosticDataCollectionEnabled=false
    ulimits:
      nofile: 64000
    ports: ["127.0.0.1:27017:27017"]
    healthcheck:
      <<: *patience
      # It also initiates the set, under the address that clients on the host use.
      test:
        - CMD
        - mongosh
        - --quiet
        - mongodb://tidings:tidings@127.0.0.1/?directConnection=true
        - --eval
        - |
          if (!db.hello().setName) rs.initiate({_id: "tidings", members: [{_id: 0, host: "127.0.0.1:27017"}]});
          quit(db.hello().isWritablePrimary ? 0 : 1);
