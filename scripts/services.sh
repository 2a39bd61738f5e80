# shellcheck shell=bash
# Real servers on loopback, for tests and benchmarks. Source it from the repository's root.
# An instance is a scratch folder, named by TIDINGS_TEST_SERVICES, with a folder for each server.
#
#   trap services_down EXIT
#   services_up postgres mailpit # exports TIDINGS_TEST_POSTGRES and the rest
#
# A server NAME is five functions, of which the last four run in its folder: NAME_install,
# NAME_prepare (runs once, and prints its `export` lines), NAME_launch, NAME_ready and NAME_stop.
# It calls its process `server`, or `server-PART` if it has several.

source scripts/lib.sh

default_services=(postgres mariadb rabbitmq mailpit mongodb)
all_services=("${default_services[@]}" mongodb-standalone mongodb-set mongodb-shards)
services_cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidings-services
conda_prefix=$services_cache/conda

source scripts/mongodb.sh

# An instance inherited from the caller is not ours to stop until `services_attach` says so.
instance=
starting=()

# services_up [NAME...]: starts a new instance, by default of `default_services`, and exports its settings.
services_up() {
  local names=("$@") name
  (($#)) || names=("${default_services[@]}")
  for name in "${names[@]}"; do check_name "$name"; done
  services_install "${names[@]}"

  instance=$(mktemp -d -t tidings-services.XXXXXX)
  chmod 711 "$instance" # Under root, PostgreSQL runs as another user.
  (
    umask 077
    od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$instance/password"
    setting SERVICES "$instance" >"$instance/env"
    setting PYTHON "$services_cache/python/bin/python" >>"$instance/env"
    setting GRPCURL "$conda_prefix/bin/grpcurl" >>"$instance/env"
  )

  local job failed=
  for name in "${names[@]}"; do
    mkdir -m 700 "$instance/$name"
    (
      in_folder "$name" "${name}_prepare" >>"$instance/env"
      service_start "$name"
    ) &
    starting+=($!)
  done
  for job in "${starting[@]}"; do wait "$job" || failed=yes; done
  starting=()
  [[ ! $failed ]] || fail "not every server started"
  # shellcheck source=/dev/null
  source "$instance/env"
}

# services_attach: makes the other functions act on the instance that TIDINGS_TEST_SERVICES names.
services_attach() {
  local folder=${TIDINGS_TEST_SERVICES:-}
  [[ $folder == /*/tidings-services.?????? && -O $folder/env ]] ||
    fail "TIDINGS_TEST_SERVICES names no instance: set it with eval \"\$(scripts/test-services up)\""
  instance=$folder
}

# services_down: stops every server and deletes its data.
services_down() {
  [[ $instance ]] || return 0
  local name job
  # A start that was interrupted may still be about to launch its server.
  for job in "${starting[@]}"; do wait "$job" 2>/dev/null || true; done
  for name in "${all_services[@]}"; do
    if [[ -d $instance/$name ]]; then in_folder "$name" "${name}_stop"; fi
  done
  rm -rf "$instance"
  instance=
}

# service_start NAME: returns once the server is ready. Its ports and data are those it had before.
service_start() { in_folder "$1" launch_and_wait "$1"; }

# service_kill NAME: SIGKILL. Returns once its processes are gone.
service_kill() { in_folder "$1" kill_servers; }

service_kill_primary() { in_folder mongodb-set mongodb_kill_primary; }

service_rabbitmqctl() { in_folder rabbitmq rabbitmq_ctl "$@"; }

services_install() {
  local name
  mkdir -p "$services_cache"
  (
    flock 9 # Tests start instances side by side.
    need curl curl
    need pgrep procps
    need kcat kcat
    python_install
    for name; do "${name}_install"; done
  ) 9>"$services_cache/lock" >&2
}

python_install() {
  local venv=$services_cache/python
  "$venv/bin/python" -c 'import standardwebhooks.webhooks' 2>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv python3-venv
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check standardwebhooks
}

conda_install() {
  [[ -x $conda_prefix/bin/rabbitmq-server && -x $conda_prefix/bin/mailpit && -x $conda_prefix/bin/grpcurl ]] && return
  command -v micromamba >/dev/null ||
    fail "RabbitMQ, Mailpit and grpcurl come from conda-forge: install micromamba, or use compose.yaml (see docs/testing.md)"
  local action=create
  [[ ! -d $conda_prefix/conda-meta ]] || action=install # Its servers may be running.
  micromamba "$action" --quiet --yes --prefix "$conda_prefix" --override-channels --channel conda-forge \
    rabbitmq-server=4 mailpit grpcurl
}

check_name() {
  [[ $1 =~ ^[a-z-]+$ && " ${all_services[*]} " == *" $1 "* ]] ||
    fail "no server is called '$1': choose from ${all_services[*]}"
}

# in_folder NAME COMMAND...
in_folder() (
  check_name "$1"
  cd "$instance/$1" 2>/dev/null || fail "this instance has no $1"
  "${@:2}"
)

password() { cat "$instance/password"; }

setting() { printf 'export TIDINGS_TEST_%s=%q\n' "$1" "$2"; }

# choose_port FILE: below the range of outgoing connections, which could take it while its server is down.
choose_port() {
  local port
  while :; do
    port=$(shuf -i 15000-32000 -n 1)
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp{,6} && continue
    # Chosen already, by a server that is starting or has been killed.
    grep -qsx "$port" "${instance%.*}".*/*/*port && continue
    echo "$port" >"$1"
    return
  done
}

launch_and_wait() {
  local deadline=$((SECONDS + 120))
  "$1_launch"
  until "$1_ready" &>/dev/null; do
    if ! servers_running || ((SECONDS >= deadline)); then fail "$1 did not start: $(tail -n 20 log)"; fi
    sleep 0.1
  done
}

# launch PROCESS COMMAND...: runs it detached, unless it is running, and records it in PROCESS.process.
launch() {
  running "$1" && return
  (
    # A server must not keep its caller's pipes and locks open.
    for path in "/proc/$BASHPID/fd/"*; do
      descriptor=${path##*/}
      if ((descriptor > 2)); then exec {descriptor}>&-; fi
    done
    exec setsid "${@:2}"
  ) </dev/null >>log 2>&1 &
  echo "$! $(birth $!)" >"$1.process"
  disown
}

# birth PID: its start time, which tells it from a later process with that id. Nothing if it has ended.
birth() {
  # A zombie still holds its files while it has other threads.
  sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" || $18 > 1 { print $20 }' || true
}

running() {
  local pid born
  [[ -f $1.process ]] && read -r pid born <"$1.process" && [[ $born && $(birth "$pid") == "$born" ]]
}

servers_running() {
  local record
  for record in server*.process; do running "${record%.process}" || return; done
}

kill_servers() {
  local record
  for record in server*.process; do end_process "${record%.process}" KILL; done
}

family() {
  local child
  echo "$1"
  for child in $(pgrep -P "$1"); do family "$child"; done
}

# end_process PROCESS SIGNAL: signals it and its descendants, and waits for them to end.
end_process() {
  running "$1" || return 0
  local pid pids deadline=$((SECONDS + 30))
  read -r pid _ <"$1.process"
  mapfile -t pids < <(family "$pid")
  kill -s "$2" "${pids[@]}" 2>/dev/null || true
  for pid in "${pids[@]}"; do
    while [[ $(birth "$pid") ]]; do
      ((SECONDS < deadline)) || fail "process $pid did not end"
      sleep 0.02
    done
  done
}

# PostgreSQL

postgres_bin() { printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1 | xargs dirname; }

# It refuses to run as root.
as_postgres=()
((EUID != 0)) || as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)

postgres_install() {
  [[ -x $(postgres_bin)/initdb ]] && return
  # Without this setting, the package would create a system cluster and start it.
  local sudo conf=/etc/postgresql-common/createcluster.d/tidings.conf
  sudo=$( ((EUID == 0)) || echo sudo)
  echo 'create_main_cluster = false' | $sudo install -D -m 644 /dev/stdin "$conf"
  need "$(postgres_bin)/initdb" postgresql
  $sudo rm "$conf"
}

postgres_prepare() {
  choose_port port
  password >pwfile
  ((EUID != 0)) || chown postgres . pwfile
  "${as_postgres[@]}" "$(postgres_bin)/initdb" --pgdata data --username tidings --pwfile pwfile \
    --auth scram-sha-256 --encoding UTF8 --locale C.UTF-8 --no-sync &>log || fail "initdb failed: $(tail log)"
  setting POSTGRES "postgres://tidings:$(password)@127.0.0.1:$(<port)/postgres"
}

postgres_launch() {
  # A killed server's lock file looks live until its zombie is reaped.
  running server || rm -f data/postmaster.pid
  launch server "${as_postgres[@]}" "$(postgres_bin)/postgres" -D data -h 127.0.0.1 -p "$(<port)" -k '' \
    -c dynamic_shared_memory_type=mmap
}

postgres_ready() { "$(postgres_bin)/pg_isready" --host 127.0.0.1 --port "$(<port)" --username tidings --dbname postgres; }

# Unlike KILL, QUIT lets it free its shared memory.
postgres_stop() { end_process server QUIT; }

# MariaDB

# The core packages hold the programs without the system service.
mariadb_install() {
  need mariadbd mariadb-server-core
  need mariadb mariadb-client-core
}

mariadb_prepare() {
  choose_port port
  cat >my.cnf <<END
[mariadbd]
datadir = $PWD/data
tmpdir = $PWD
socket = $PWD/socket
bind-address = 127.0.0.1
port = $(<port)
skip-name-resolve
character-set-server = utf8mb4
innodb-log-file-size = 32M
[client]
host = 127.0.0.1
port = $(<port)
user = tidings
password = $(password)
END
  ((EUID != 0)) || printf '[mariadbd]\nuser = root\n' >>my.cnf
  cat >init.sql <<END
CREATE DATABASE IF NOT EXISTS tidings;
GRANT ALL ON *.* TO tidings@'127.0.0.1' IDENTIFIED BY '$(password)' WITH GRANT OPTION;
END
  mariadb-install-db --defaults-file="$PWD/my.cnf" --skip-test-db --skip-name-resolve &>log ||
    fail "mariadb-install-db failed: $(tail -n 40 log)"
  setting MYSQL "mysql://tidings:$(password)@127.0.0.1:$(<port)/tidings"
}

mariadb_launch() { launch server mariadbd --defaults-file="$PWD/my.cnf" --init-file="$PWD/init.sql"; }
mariadb_ready() { mariadb --defaults-file=my.cnf --connect-timeout 2 --execute 'SELECT 1'; }
mariadb_stop() { end_process server KILL; }

# RabbitMQ

rabbitmq_install() { conda_install; }

rabbitmq_prepare() {
  choose_port port
  choose_port epmd-port
  choose_port distribution-port
  cat >rabbitmq.conf <<END
listeners.tcp.1 = 127.0.0.1:$(<port)
default_user = tidings
default_pass = '$(password)'
END
  echo '[].' >enabled_plugins
  setting AMQP "amqp://tidings:$(password)@127.0.0.1:$(<port)/%2f"
}

# Keeps the node, and the command line's own node, on loopback and inside this folder.
rabbitmq_environment() {
  ERL_EPMD_PORT=$(<epmd-port) RABBITMQ_DIST_PORT=$(<distribution-port)
  export ERL_EPMD_PORT RABBITMQ_DIST_PORT ERL_EPMD_ADDRESS=127.0.0.1 \
    ERL_AFLAGS='+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}' \
    HOME=$PWD PATH=$conda_prefix/lib/rabbitmq/sbin:$conda_prefix/bin:$PATH LC_ALL=C.UTF-8 \
    RABBITMQ_NODENAME=tidings@localhost RABBITMQ_CONF_ENV_FILE=$PWD/rabbitmq-env.conf \
    RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/enabled_plugins \
    RABBITMQ_MNESIA_BASE=$PWD/data RABBITMQ_LOG_BASE=$PWD RABBITMQ_LOGS=-
}

rabbitmq_launch() {
  rabbitmq_environment
  # Left to itself, Erlang starts a port mapper that outlives it.
  launch epmd epmd
  running server || : >log
  launch server rabbitmq-server
}

rabbitmq_ready() { grep -q 'Server startup complete' log; }

rabbitmq_stop() {
  end_process server KILL
  end_process epmd KILL
}

rabbitmq_ctl() {
  rabbitmq_environment
  rabbitmqctl "$@"
}

# Mailpit

mailpit_install() { conda_install; }

mailpit_prepare() {
  choose_port smtp-port
  choose_port http-port
  setting SMTP "smtp://127.0.0.1:$(<smtp-port)"
  setting MAILPIT "http://127.0.0.1:$(<http-port)"
}

mailpit_launch() {
  launch server "$conda_prefix/bin/mailpit" --smtp "127.0.0.1:$(<smtp-port)" --listen "127.0.0.1:$(<http-port)" \
    --database "$PWD/mail.db" --max 0 --disable-version-check --smtp-disable-rdns
}

mailpit_ready() {
  curl -fs --noproxy '*' --max-time 2 "http://127.0.0.1:$(<http-port)/readyz" && : <>"/dev/tcp/127.0.0.1/$(<smtp-port)"
}

mailpit_stop() { end_process server KILL; }
