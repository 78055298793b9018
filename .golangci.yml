version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        # The two sides share no wire type or signing code, so one mistake cannot hide on both.
        suite:
          files: ["**/suite/**", "!$test"]
          deny:
            - pkg: github.com/wakespec/wakespec/reference
              desc: the suite is a black box
        reference:
          files: ["**/reference/**", "!$test"]
          deny:
            - pkg: github.com/wakespec/wakespec/suite
              desc: the references know nothing of the suite
        harness:
          files: ["**/cmd/conformance/**", "!$test"]
          deny:
            - pkg: github.com/wakespec/wakespec/reference/sqlstore
              desc: every worker would pay for a database driver's start-up
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
