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
        leaves:
          files: ["**/internal/**", "**/spec/*.go", "!**/internal/cli/**", "!**/suite/**", "!**/reference/**", "!$test"]
          deny:
            - pkg: github.com/wakespec/wakespec/suite
              desc: what imports the suite belongs in internal/cli or with its owner
            - pkg: github.com/wakespec/wakespec/reference
              desc: what imports the references belongs in internal/cli or with its owner
        below-the-commands:
          files: ["$all", "!**/cmd/**", "!**/internal/cli/**", "!**/tools/**", "!$test"]
          deny:
            - pkg: github.com/wakespec/wakespec/internal/cli
              desc: arrows point down
        references-for-tests:
          files: ["**/internal/cli/references/**"]
          deny:
            - pkg: github.com/wakespec/wakespec/suite
              desc: the suite's own tests import this package
        # Every worker of the conformance binary would pay for a database driver's start-up.
        no-database:
          files:
            - $all
            - "!**/cmd/wake/**"
            - "!**/internal/cli/wake/**"
            - "!**/internal/cli/hubserver/**"
            - "!**/internal/pgtest/**"
            - "!**/reference/sqlstore/**"
            - "!$test"
          deny:
            - pkg: github.com/wakespec/wakespec/reference/sqlstore
              desc: only wake links a database driver
            - pkg: github.com/wakespec/wakespec/internal/cli/hubserver
              desc: only wake links a database driver
            - pkg: github.com/wakespec/wakespec/internal/cli/wake
              desc: only wake links a database driver
            - pkg: github.com/jackc/pgx
              desc: only wake links a database driver
            - pkg: modernc.org/sqlite
              desc: only wake links a database driver
        # Nor should a worker pay for the MCP SDK.
        no-mcp:
          files:
            - $all
            - "!**/internal/cli/wake/**"
            - "!**/internal/cli/mcpserver/**"
            - "!**/internal/mcpevents/**"
            - "!**/internal/mcptest/**"
            - "!**/reference/bridge/**"
            - "!$test"
          deny:
            - pkg: github.com/modelcontextprotocol
              desc: only wake links the MCP SDK
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/wakespec/wakespec/suite/internal/labels
        - github.com/wakespec/wakespec/suite/internal/hubrig
        - github.com/wakespec/wakespec/suite/internal/modelrig
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
