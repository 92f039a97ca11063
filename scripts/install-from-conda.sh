#!/bin/sh
# Usage: install-from-conda.sh PROGRAM PACKAGE
# Installs a program that Debian lacks from conda-forge, and puts it into .venv/tools. Without
# micromamba it only says so, and the checks that need the program are skipped.
set -eu

tools=$PWD/.venv/tools
[ ! -x "$tools/$1" ] || exit 0
if ! command -v micromamba >/dev/null; then
  echo "No micromamba here, so relying on a $1 on PATH." >&2
  exit 0
fi
micromamba create --yes --quiet --prefix "$PWD/.venv/conda/$1" --channel conda-forge "$2"
mkdir -p "$tools"
# Not a link: some of these programs look for their files beside the path that started them.
printf '#!/bin/sh\nexec "%s" "$@"\n' "$PWD/.venv/conda/$1/bin/$1" >"$tools/$1"
chmod +x "$tools/$1"
