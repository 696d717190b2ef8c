#!/bin/sh
# Installs those of the named Debian or Ubuntu packages that are missing; by default, all that the build needs.
set -eu
[ $# -gt 0 ] || set -- $(cat "$(dirname "$0")/debian-packages.txt")

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu, so the equivalents of cmake/debian-packages.txt must be installed already." >&2
  exit 0
fi
missing=
for package; do
  dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing" >&2
as_root=
if [ "$(id -u)" != 0 ]; then
  as_root=sudo
  command -v sudo >/dev/null || { echo "There is no sudo. As root, run: apt-get install$missing" >&2; exit 1; }
fi
$as_root apt-get update -q || echo "Some package lists could not be updated; trying with those at hand." >&2
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends $missing
