name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  nox:
    name: ${{ matrix.session }} on Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include:
          - { session: lint, python: "3.11" }
          - { session: tests, python: "3.11" }
          - { session: tests, python: "3.12" }
          - { session: tests, python: "3.13" }
          - { session: frameworks, python: "3.11" }
          - { session: lowest, python: "3.11" }
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - name: Let Chromium start its sandbox
        if: matrix.session == 'tests' || matrix.session == 'lowest'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: python -m pip install nox uv
      - run: nox --force-python "$PYTHON" --session "$SESSION"
        env:
          PYTHON: ${{ matrix.python }}
          SESSION: ${{ matrix.session }}

  example:
    name: The example's prompt cache
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.13"
      - run: python -m pip install ".[example]"
      - uses: ./
        with:
          args: examples

  # The one check for branch protection to require. It always runs, because GitHub counts a skipped job as passed.
  passed:
    if: always()
    needs: [nox, example]
    runs-on: ubuntu-24.04
    steps:
      - if: needs.nox.result != 'success' || needs.example.result != 'success'
        run: exit 1
