conformance:
  image: golang:1.26
  variables:
    GIT_SUBMODULE_STRATEGY: normal # tools/wakespec is a checkout of wakespec
    WAKE_TOKEN: token-of-this-test-hub
  script:
    - go -C tools/wakespec install ./cmd/conformance
    - >-
      conformance run --start './my-hub --port 8080 --token "$WAKE_TOKEN"' --hub http://127.0.0.1:8080
      --profile core,economics,capabilities --baseline conformance-baseline.json
      --junit conformance-report/junit.xml --html conformance-report/report.html
  artifacts:
    when: always
    paths: [conformance-report]
    reports:
      junit: conformance-report/junit.xml
