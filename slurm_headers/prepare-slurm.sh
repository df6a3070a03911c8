#!/usr/bin/env bash
# Builds a private Slurm 24.11 from Debian's source package.
#
#   prepare-slurm.sh TREE PREFIX [CONFIGURE_FLAG...]
#
# TREE receives the configured source and PREFIX the installed programs. apt runs with
# its own lists and cache, so this needs no root and leaves the system's settings alone.
set -euo pipefail

if [ $# -lt 2 ]; then
  echo "usage: $0 TREE PREFIX [CONFIGURE_FLAG...]" >&2
  exit 2
fi
tree=$(realpath -m "$1")
prefix=$(realpath -m "$2")
shift 2

suite=trixie # the Debian release that carries Slurm 24.11
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

debian_mirror() {
  # shellcheck disable=SC2016 # apt expands these, not the shell
  apt-get indextargets --format '$(LABEL) $(REPO_URI)' | awk '$1 == "Debian" && !seen++ { print $2 }'
}

fetch_source() {
  local mirror
  mirror=$(debian_mirror)
  if [ -z "$mirror" ]; then
    echo "apt knows no Debian mirror. Run 'apt-get update', or pass SLURM_TREE=/your/configured/slurm to make." >&2
    exit 1
  fi
  mkdir -p "$work/lists/partial" "$work/cache" "$work/parts" "$work/source"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd "$work/source" && "${apt[@]}" source slurm-wlm >/dev/null)
  rm -rf "$tree"
  mkdir -p "$(dirname "$tree")"
  mv "$work"/source/slurm-wlm-*/ "$tree"
}

# Debian's patches touch autotools inputs; without this, make would try to regenerate them.
settle_timestamps() {
  find "$tree" -type f -exec touch -r "$tree/configure" {} +
}

build() {
  cd "$tree"
  ./configure --prefix="$prefix" --sysconfdir="$prefix/etc" --enable-multiple-slurmd \
    --disable-slurmrestd --disable-sview --disable-x11 --disable-static --disable-dependency-tracking "$@" &&
    make -C src -j"$(nproc)" &&
    make -C src -j"$(nproc)" install &&
    make install-pkgincludeHEADERS
}

echo "Building a private Slurm from Debian's source package. This takes a few minutes, once."
fetch_source
settle_timestamps
if ! (build "$@") >"$tree/build.log" 2>&1; then
  tail -n 30 "$tree/build.log" >&2
  echo "Slurm did not build; the whole log is $tree/build.log" >&2
  exit 1
fi
