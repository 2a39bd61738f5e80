# shellcheck shell=bash
# What the scripts share. Source it from the repository's root.

PATH=$PATH:/usr/sbin # Debian puts servers there.

fail() { echo "$(basename "$0"): $*" >&2; exit 1; }

# need COMMAND PACKAGE...: installs Debian's packages if the command is missing.
need() {
  command -v "$1" >/dev/null && return
  local sudo
  sudo=$( ((EUID == 0)) || echo sudo)
  $sudo apt-get update -qq >&2
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >&2
}
