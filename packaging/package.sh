#!/usr/bin/env bash
# Turns an installed tree into a package that needs exactly one Slurm release.
#
#   package.sh deb|rpm ROOT SLURM_VERSION OUTPUT_FOLDER
#
# MAINTAINER overrides the name and address from git's configuration.
set -euo pipefail
umask 022

if [ $# -ne 4 ] || [[ ! $1 =~ ^(deb|rpm)$ ]]; then
  echo "usage: $0 deb|rpm ROOT SLURM_VERSION OUTPUT_FOLDER" >&2
  exit 2
fi
root=$(realpath "$2")
slurm=$3
output=$(realpath "$4")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

version=$("$root/usr/bin/splan" --version | cut -d' ' -f2)
maintainer=${MAINTAINER:-"$(git config user.name || id -un) <$(git config user.email || echo "$(id -un)@localhost")>"}
summary="Slurm scheduler that balances wide and small jobs"
description="The priority/balanced and sched/balanced plugins for Slurm $slurm, and
splan, which explains, checks and replays their decisions."

need() {
  if ! command -v "$1" >/dev/null; then
    echo "$1 is missing: install the package $2" >&2
    exit 1
  fi
}

build_deb() {
  need dpkg-shlibdeps dpkg-dev
  local share=$root/usr/share libraries
  mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
  mv "$share/doc/slurm-balanced/LICENSE" "$share/doc/slurm-balanced/copyright"
  # dpkg-shlibdeps runs only beside a debian/control.
  mkdir "$work/debian" "$root/DEBIAN"
  touch "$work/debian/control"
  libraries=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 "$root/usr/bin/splan" "$root"/usr/lib/slurm-balanced/*.so)
  # Debian's packages or SchedMD's, in any revision of this release.
  cat >"$root/DEBIAN/control" <<EOF
Package: slurm-balanced
Version: $version+slurm$slurm
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${libraries#*=}, slurm-wlm-basic-plugins (>= $slurm) | slurm-smd (>= $slurm), slurm-wlm-basic-plugins (<< $slurm.1) | slurm-smd (<< $slurm.1)
Section: admin
Priority: optional
Description: $summary
 ${description//$'\n'/$'\n '}
EOF
  dpkg-deb --root-owner-group --build "$root" "$output"
}

build_rpm() {
  need rpmbuild "rpm-build (on Debian, rpm)"
  cat >"$work/slurm-balanced.spec" <<EOF
%global debug_package %{nil}
%global _build_id_links none
%global __brp_compress %{nil}
%global __provides_exclude_from ^/usr/lib/slurm-balanced/
Name: slurm-balanced
Version: $version
Release: 1.slurm$slurm%{?dist}
Summary: $summary
License: GPL-2.0-or-later
Packager: $maintainer
Requires: slurm = $slurm

%description
$description

%install
cp -a '$root'/. %{buildroot}

%files
/usr/bin/splan
/usr/lib/slurm-balanced
/usr/share/bash-completion/completions/splan
/usr/share/fish/vendor_completions.d/splan.fish
/usr/share/zsh/site-functions/_splan
%doc /usr/share/man/man1/splan*
%doc /usr/share/doc/slurm-balanced
EOF
  # rpm looks for the libraries that a file needs only if it is executable.
  find "$root/usr/lib/slurm-balanced" -name '*.so' -exec chmod 755 {} +
  rpmbuild -bb --quiet --define "_topdir $work" --define "_rpmdir $work/built" "$work/slurm-balanced.spec"
  cp -v "$work"/built/*/*.rpm "$output"
}

gzip -9n "$root"/usr/share/man/man1/*.1
"build_$1"
