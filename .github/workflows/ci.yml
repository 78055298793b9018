name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/wakespec-tools
          key: tools-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('.ci/run', 'go.mod') }}
      - name: Install what .ci/run can install only as root
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq postgresql nginx
      - name: Let Chromium start its sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
