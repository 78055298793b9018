#!/usr/bin/env bash
# Sets the output "digest", which names the action's source in the key of its cached build.
# GitHub's hashFiles sees only the workspace, and an action from another repository lies outside it.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"

sum=(sha256sum)
if ! command -v sha256sum >/dev/null; then sum=(shasum -a 256); fi # macOS

digest=$(find . -name .git -prune -o -type f -exec "${sum[@]}" {} + | LC_ALL=C sort | "${sum[@]}")
echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
