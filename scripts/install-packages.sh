#!/bin/sh
# Installs those of the given Debian packages that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here, so relying on this system's equivalents of: $*" >&2
  exit 0
fi

for package in "$@"; do
  shift
  if ! dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
    grep -qx installed; then
    set -- "$@" "$package"
  fi
done
[ $# -gt 0 ] || exit 0

if [ "$(id -u)" -eq 0 ]; then
  as_root() { "$@"; }
elif command -v sudo >/dev/null; then
  as_root() { sudo "$@"; }
else
  echo "Packages are missing. As root, run: apt-get update && apt-get install $*" >&2
  exit 1
fi

echo "Installing: $*" >&2
# One dead third-party source fails the update, though Debian's own lists have arrived.
as_root apt-get update -qq || echo "apt-get update failed; trying with the present lists." >&2
as_root env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=120 "$@"
