#!/usr/bin/env bash
# Installs whichever Debian packages are missing, to "build" the private Slurm and the plugins, or
# also to "test" them. With nothing missing it needs no root.
set -euo pipefail

# Slurm builds its slurmdbd and Lua plugins only if it finds their headers.
wanted=(build-essential dpkg-dev debian-archive-keyring pkg-config perl python3 libclang-dev
  munge libmunge-dev libmariadb-dev liblua5.4-dev libjson-c-dev)
if [ "$1" = test ]; then
  wanted+=(mariadb-server-core mariadb-server faketime util-linux shellcheck git)
fi

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian, so install the equivalents of these yourself: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  # shellcheck disable=SC2016 # dpkg expands this, not the shell
  [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
