#!/usr/bin/env bash
# Checks that a folder is a configured Slurm tree of a supported release.
#
#   inspect-tree.sh TREE version    prints its release, such as 24.11.5
#   inspect-tree.sh TREE includes   prints the folders to search for headers, one a line
set -euo pipefail

supported="24.11 25.05 25.11 26.05"
tree=$(realpath -m "$1")

refuse() {
  echo "SLURM_TREE=$tree $1" >&2
  exit 1
}

[ -d "$tree" ] || refuse "is not a folder. Name the folder in which Slurm's configure was run."
if [ ! -f "$tree/config.h" ] || [ ! -f "$tree/slurm/slurm_version.h" ]; then
  refuse "is not a configured Slurm tree. Run Slurm's configure there, with the options that built your slurmctld."
fi

# A tree may have been configured from a separate build folder.
source=$tree
if [ ! -f "$source/src/slurmctld/slurmctld.h" ] && [ -f "$tree/Makefile" ]; then
  source=$(cd "$tree" && realpath -m "$(sed -n 's/^top_srcdir = //p' Makefile)")
fi
[ -f "$source/src/slurmctld/slurmctld.h" ] || refuse "lacks Slurm's source. Installed headers are not enough."

number=$(($(awk '$2 == "SLURM_VERSION_NUMBER" { print $3 }' "$tree/slurm/slurm_version.h")))
release=$(printf '%d.%02d' $((number >> 16)) $((number >> 8 & 255)))
[[ " $supported " == *" $release "* ]] || refuse "is Slurm $release, which is not supported. Supported releases: $supported."

case $2 in
version) echo "$release.$((number & 255))" ;;
includes) printf '%s\n' "$tree" "$source" ;;
esac
