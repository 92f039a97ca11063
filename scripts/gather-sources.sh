#!/bin/sh
# Puts Debian's sources of batchfit's dependencies in the given folder, for the cross builds.
set -eu

sh "$(dirname "$0")/install-packages.sh" googletest libcli11-dev libfmt-dev nlohmann-json3-dev
mkdir -p "$1"
cd "$1"

link_headers() {
  mkdir -p "$1/include"
  ln -sfn "/usr/include/$2" "$1/include/$2"
}
link_headers CLI11 CLI
link_headers FMT fmt
link_headers NLOHMANN_JSON nlohmann
ln -sfn /usr/src/googletest GOOGLETEST
[ ! -d PCRE2 ] || exit 0

# No package holds PCRE2's sources. A list of its own asks this system's mirror for them, and
# leaves the system's lists as they are.
rm -rf apt
mkdir -p apt/lists/partial apt/no-parts
# shellcheck disable=SC2016 # apt fills these in.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
  'Label: Debian' 'Component: main' 'Identifier: Packages' | sort -u >apt/sources.list
private_apt() {
  apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/no-parts" \
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)" "$@"
}
(
  cd apt
  private_apt update
  private_apt source --download-only pcre2
  mkdir unpacked
  tar --extract --file pcre2_*.orig.tar.gz --directory unpacked --strip-components 1
)
mv apt/unpacked PCRE2
rm -rf apt
