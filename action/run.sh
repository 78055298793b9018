#!/usr/bin/env bash
# The suite's step of action.yml. The argument is the binary that the action built; the inputs are in INPUT_* variables.
set -euo pipefail
conformance=$1
out=${INPUT_OUTPUT_DIR:-conformance-report}

if [[ -n ${INPUT_BINARY:-} ]]; then
  conformance=$(type -P -- "$INPUT_BINARY") || true
  if [[ ! -f $conformance || ! -x $conformance ]]; then
    echo "::error::The input binary names no program. Give a path such as ./conformance, and chmod +x a download."
    exit 2
  fi
fi

# Without this, a hub URL that came out empty would test the references and pass.
commands=${INPUT_WATCHER:-}${INPUT_RECEIVER:-}${INPUT_AGENT:-}${INPUT_ONESHOT:-}${INPUT_EFFECTS:-}
if [[ -n $commands${INPUT_RECEIVER_URL:-} ]]; then
  args=(target)
  if [[ -n ${INPUT_HUB:-}${INPUT_START:-} ]]; then
    echo "::error::Test a hub and wake targets in separate steps."
    exit 2
  fi
elif [[ ${INPUT_HUB:-}${INPUT_START:-} == *[![:space:]]* ]]; then
  args=(run)
else
  echo "::error::Nothing to test: give the input hub, start, watcher, receiver, receiver-url, agent, oneshot or effects."
  exit 2
fi

flag() {
  if [[ -n $2 ]]; then args+=("--$1=$2"); fi
}
flag hub "${INPUT_HUB:-}"
flag start "${INPUT_START:-}"
flag watcher "${INPUT_WATCHER:-}"
flag receiver "${INPUT_RECEIVER:-}"
flag receiver-url "${INPUT_RECEIVER_URL:-}"
flag agent "${INPUT_AGENT:-}"
flag oneshot "${INPUT_ONESHOT:-}"
flag effects "${INPUT_EFFECTS:-}"
flag spec-version "${INPUT_SPEC_VERSION:-}"
flag profile "${INPUT_PROFILES:-}"
flag baseline "${INPUT_BASELINE:-}"
while read -r line; do
  line=${line%$'\r'}
  if [[ -n $line ]]; then args+=("$line"); fi
done <<<"${INPUT_ARGS:-}"
if [[ -n ${INPUT_TOKEN:-} ]]; then export WAKE_TOKEN=$INPUT_TOKEN; fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
flag json "$out/report.json"
flag junit "$out/junit.xml"
flag html "$out/report.html"
flag badge "$out/badge.svg"
flag markdown "$scratch/summary.md"
flag annotations "$scratch/annotations"

# The log quotes the hub, so the runner must obey nothing in it until a word that the hub cannot know.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
status=0
"$conformance" "${args[@]}" 2>&1 || status=$?
printf '\n::%s::\n' "$resume"

conformant=false
if [[ -s $scratch/summary.md ]]; then
  cat "$scratch/annotations"
  cat "$scratch/summary.md" >>"$GITHUB_STEP_SUMMARY"
  if grep -qx '  "conformant": true,' <"$out/report.json"; then conformant=true; fi
else
  echo "::error::The suite could not test. This step's log says why."
  printf '## Wake conformance\n\nThe suite could not test. The log of its step says why.\n' >>"$GITHUB_STEP_SUMMARY"
  status=2
fi
printf 'conformant=%s\nexit-status=%s\n' "$conformant" "$status" >>"$GITHUB_OUTPUT"
exit "$status"
