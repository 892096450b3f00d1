version: "2"
run:
  tests: true
  build-tags: [huge, hydra, libmpi, netns, openmpi, pmix]
linters:
  default: standard
  enable:
    - depguard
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
    depguard: # imports point down the layers of docs/architecture.md. Tests may reach up
      rules:
        launcher:
          list-mode: lax
          files: ["${config-path}/launcher/**", "${config-path}/internal/launch/**", "!$test"]
          deny: &upward [{pkg: github.com/rankwire/rankwire, desc: imports point only down}]
          allow:
            - github.com/rankwire/rankwire/launcher
            - github.com/rankwire/rankwire/internal/launch
            - github.com/rankwire/rankwire/mpi
            - github.com/rankwire/rankwire/internal/rank
            - github.com/rankwire/rankwire/internal/boot
            - github.com/rankwire/rankwire/pml
            - github.com/rankwire/rankwire/btl
            - github.com/rankwire/rankwire/internal/platform
            - github.com/rankwire/rankwire/internal/psk
            - github.com/rankwire/rankwire/internal/mem
        mpi:
          list-mode: lax
          files: ["${config-path}/mpi/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/mpi
            - github.com/rankwire/rankwire/internal/rank
            - github.com/rankwire/rankwire/internal/boot
            - github.com/rankwire/rankwire/pml
            - github.com/rankwire/rankwire/btl
            - github.com/rankwire/rankwire/internal/platform
            - github.com/rankwire/rankwire/internal/psk
            - github.com/rankwire/rankwire/internal/mem
        rank:
          list-mode: lax
          files: ["${config-path}/internal/rank/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/internal/rank
            - github.com/rankwire/rankwire/internal/boot
            - github.com/rankwire/rankwire/pml
            - github.com/rankwire/rankwire/btl
            - github.com/rankwire/rankwire/internal/platform
            - github.com/rankwire/rankwire/internal/psk
            - github.com/rankwire/rankwire/internal/mem
        boot:
          list-mode: lax
          files: ["${config-path}/internal/boot/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/internal/boot
            - github.com/rankwire/rankwire/pml
            - github.com/rankwire/rankwire/btl
            - github.com/rankwire/rankwire/internal/psk
            - github.com/rankwire/rankwire/internal/mem
        pml:
          list-mode: lax
          files: ["${config-path}/pml/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/btl$
            - github.com/rankwire/rankwire/internal/mem
        btl:
          list-mode: lax
          files: ["${config-path}/btl/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/btl
            - github.com/rankwire/rankwire/internal/psk
            - github.com/rankwire/rankwire/internal/mem
        mem:
          list-mode: lax
          files: ["${config-path}/internal/mem/**", "!$test"]
          deny: *upward
          allow:
            - github.com/rankwire/rankwire/internal/mem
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
