# To try it without publishing: goreleaser release --snapshot --clean
version: 2
project_name: wakespec

# The programs are linked statically, so each package carries the licences of their dependencies.
before:
  hooks: [sh tools/notices.sh NOTICES.txt]

# No version is stamped in: reports name the one in internal/version, however the program was built.
builds:
  - &program
    id: conformance
    binary: conformance
    main: ./cmd/conformance
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: [-s -w]
  - <<: *program
    id: wake
    binary: wake
    main: ./cmd/wake

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    # The README's links lead into these folders.
    files: [LICENSE, NOTICES.txt, "*.md", action.yml, docs, reports, spec/wake.md, spec/openapi.yaml, spec/schemas]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The wakespec authors
    description: |-
      Wake AI agents from events, and test hubs against the standard
      conformance is the suite of the wake protocol. wake is its reference hub,
      watcher and event bridges.
    license: MIT
    section: devel
    recommends: [ca-certificates]
    contents:
      - src: LICENSE
        dst: /usr/share/doc/wakespec/copyright
      - src: NOTICES.txt
        dst: /usr/share/doc/wakespec/NOTICES.txt

checksum:
  name_template: checksums.txt

# The repository that the workflow runs in. Left to itself GoReleaser asks git, and fails where there is no remote.
release:
  github:
    owner: '{{ dir (envOrDefault "GITHUB_REPOSITORY" "wakespec/wakespec") }}'
    name: '{{ base (envOrDefault "GITHUB_REPOSITORY" "wakespec/wakespec") }}'
