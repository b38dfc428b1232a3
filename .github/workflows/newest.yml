# Libraries move the places that agentreplay hooks. This finds out before users do.
name: Newest releases

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  nox:
    name: ${{ matrix.session }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        session: [tests, frameworks]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.13"
      - name: Let Chromium start its sandbox
        if: matrix.session == 'tests'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: python -m pip install nox
      # No version is locked, so each session installs the newest release of everything.
      - run: nox --session "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
