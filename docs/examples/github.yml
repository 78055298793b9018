name: Conformance
on: [push, pull_request]

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true # tools/wakespec is a checkout of wakespec
      - uses: ./tools/wakespec
        with:
          start: ./my-hub --port 8080 --token "$WAKE_TOKEN"
          hub: http://127.0.0.1:8080
          token: token-of-this-test-hub
          profiles: core,economics,capabilities
          baseline: conformance-baseline.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance-report
          path: conformance-report
