name: Wake conformance
description: Tests a wake hub or wake targets against the standard, writes the job summary and annotates failures.

inputs:
  hub:
    description: The base URL of the hub.
  token:
    description: The hub's operator token.
  start:
    description: A command that starts the hub. The suite runs it, waits for the hub and stops it afterwards. Without hub, it has to print "listening on <URL>".
  watcher:
    description: A command that starts a watcher, to test that instead of a hub.
  receiver:
    description: A command that starts a push receiver, to test that instead of a hub.
  agent:
    description: A command that starts an agent, to test that instead of a hub.
  profiles:
    description: Profiles to test, separated by commas. By default, those that the hub claims.
  baseline:
    description: A file of known failures.
  args:
    description: More arguments for the suite, one on each line, such as --slack=30s.
  output-dir:
    description: The folder that the reports are written to.
    default: conformance-report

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
      shell: bash
      run: command -v go >/dev/null || echo missing=true >>"$GITHUB_OUTPUT"
    - if: steps.go.outputs.missing
      uses: actions/setup-go@v6
      with:
        go-version: stable
        cache: false
    - shell: bash
      run: GOWORK=off GOTOOLCHAIN=auto go -C "$GITHUB_ACTION_PATH" build -buildvcs=false -o "$RUNNER_TEMP/wakespec/" ./cmd/conformance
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
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_PROFILES: ${{ inputs.profiles }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUTPUT_DIR: ${{ inputs.output-dir }}
