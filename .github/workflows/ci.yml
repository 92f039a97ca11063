name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # A bare image also checks that the Makefile does all its own set-up.
      image: debian:12
      # Reaps orphaned processes, as an ordinary machine does.
      options: --init
    steps:
      - uses: actions/checkout@v4
      - name: Install micromamba, for the programs that Debian lacks
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - name: Test, lint, sanitize and package
        run: bash .ci/run
