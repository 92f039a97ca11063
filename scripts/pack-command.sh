#!/bin/sh
# Usage: pack-command.sh BUILD_FOLDER SYSTEM OUTPUT_FOLDER
# Packs the command of a finished build with its licence, man page and completions. RUNNER, if set,
# is what runs that system's programs here.
set -eu

build=$1 system=$2
mkdir -p "$3"
output=$(cd "$3" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cmake --install "$build" --component command --prefix "$stage/files" --strip
case $system in
  windows-*) program=batchfit.exe ending=zip mode=cf format=zip ;;
  *) program=batchfit ending=tar.gz mode=czf format=gnutar ;;
esac
version=$(${RUNNER:-} "$stage/files/bin/$program" --version)
name=batchfit-${version#batchfit }-$system
mv "$stage/files" "$stage/$name"
cd "$stage"
cmake -E tar "$mode" "$output/$name.$ending" --format=$format "$name"
echo "$output/$name.$ending"
