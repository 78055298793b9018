#!/bin/sh
# Writes the licences and notices of Go and of every module that the two programs link to the given file.
set -eu
exec >"$1"

show() {
  printf '\n======== %s ========\n\n' "$1"
  cat "$2"
}

echo "conformance and wake contain the following software of others."
show "Go: LICENSE" "$(go env GOROOT)/LICENSE"
show "Go: PATENTS" "$(go env GOROOT)/PATENTS"

format='{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}'
modules=$(for os in linux darwin windows; do
  for arch in amd64 arm64; do
    CGO_ENABLED=0 GOOS=$os GOARCH=$arch go list -deps -f "$format" ./cmd/... || exit
  done
done)

echo "$modules" | LC_ALL=C sort -u | while read -r module dir; do
  files=$(cd "$dir" && find . -name testdata -prune -o -type f \
    \( -name '*LICEN[CS]E*' -o -name 'COPYING*' -o -name 'NOTICE*' -o -name PATENTS \) -print)
  if [ -z "$files" ]; then
    echo "$module has no licence file that this script knows." >&2
    exit 1
  fi
  echo "$files" | LC_ALL=C sort | while read -r file; do show "$module: ${file#./}" "$dir/$file"; done
done
