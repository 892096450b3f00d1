version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    testifylint:
      disable:
        - require-error # ranks run in goroutines, where assert is often the right call
        - go-require # mpitest gives each rank its own T
        - float-compare # results are promised bit for bit
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [unparam]
        path: cmd/rankrun/programs_linux_test.go # its functions share one signature
      - linters: [revive]
        text: "exported: exported method" # methods of an interface are documented there
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
