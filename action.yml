name: Wake conformance
description: Tests a wake hub or wake targets against the standard, writes the job summary and annotates failures.

inputs:
  hub:
    description: The base URL of the hub.
  token:
    description: The hub's operator token. To test with narrow keys instead, set WAKE_SUBSCRIBER_KEY and WAKE_EMITTER_KEY in env.
  start:
    description: A command that starts the hub. The suite runs it, waits for the hub and stops it afterwards. Without hub, it has to print "listening on <URL>".
  watcher:
    description: A command that starts a watcher, to test that instead of a hub.
  receiver:
    description: A command that starts a push receiver, to test that instead of a hub.
  receiver-url:
    description: The URL of a hosted receiver, to test that instead of a hub. Give the callback's flags in args, and WAKE_RECEIVER_KEY in env.
  agent:
    description: A command that starts an agent, to test that instead of a hub.
  oneshot:
    description: A command that starts a watcher that waits once and exits, to test that instead of a hub.
  effects:
    description: A command that starts an agent that posts to WAKE_EFFECT_URL, to test that instead of a hub.
  spec-version:
    description: The version of the standard to test, such as "0.1". By default, the newest that the hub states, or the oldest that has the targets' profiles.
  profiles:
    description: Profiles to test, separated by commas. By default, those that the hub claims.
  baseline:
    description: A file of known failures.
  args:
    description: More arguments for the suite, one on each line, such as --slack=30s.
  output-dir:
    description: The folder that the reports are written to.
    default: conformance-report
  binary:
    description: A ready conformance program, as a path or a name on the PATH. By default the action builds its own, and caches it.

outputs:
  conformant:
    description: true where the hub passed every required profile, whatever the baseline says, and otherwise false.
    value: ${{ steps.suite.outputs.conformant }}
  exit-status:
    description: 0 for an accepted run, 1 for a new failure or a stale baseline, 2 where the suite could not test.
    value: ${{ steps.suite.outputs.exit-status }}

runs:
  using: composite
  steps:
    # A job's own Go is left as it is: since 1.21 it fetches the toolchain that the suite needs.
    - id: go
      if: inputs.binary == ''
      shell: bash
      run: command -v go >/dev/null || echo missing=true >>"$GITHUB_OUTPUT"
    - if: steps.go.outputs.missing
      uses: actions/setup-go@v6
      with:
        go-version: stable
        cache: false
    - id: source
      if: inputs.binary == ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/digest.sh"
    - id: cache
      if: inputs.binary == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/wakespec
        key: wakespec-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    # Without cgo, one build serves every container that shares the cache.
    - id: build
      if: inputs.binary == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: >-
        CGO_ENABLED=0 GOWORK=off GOTOOLCHAIN=auto
        go -C "$GITHUB_ACTION_PATH" build -buildvcs=false -o "$RUNNER_TEMP/wakespec/" ./cmd/conformance
    # Saved now, because actions/cache saves only at the end of a job that passed.
    - if: steps.build.outcome == 'success' && steps.cache.outputs.cache-primary-key != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/wakespec
        key: ${{ steps.cache.outputs.cache-primary-key }}
    # Inputs travel in the environment: an expression in a script would be run as code.
    - id: suite
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/run.sh" "$RUNNER_TEMP/wakespec/conformance"
      env:
        INPUT_HUB: ${{ inputs.hub }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_START: ${{ inputs.start }}
        INPUT_WATCHER: ${{ inputs.watcher }}
        INPUT_RECEIVER: ${{ inputs.receiver }}
        INPUT_RECEIVER_URL: ${{ inputs.receiver-url }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_ONESHOT: ${{ inputs.oneshot }}
        INPUT_EFFECTS: ${{ inputs.effects }}
        INPUT_SPEC_VERSION: ${{ inputs.spec-version }}
        INPUT_PROFILES: ${{ inputs.profiles }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUTPUT_DIR: ${{ inputs.output-dir }}
        INPUT_BINARY: ${{ inputs.binary }}
