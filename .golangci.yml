version: "2"

run:
  build-tags: [interop, packages, boot]
  allow-serial-runners: true

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Each large library lives in one package, and those packages don't know each other.
    depguard:
      rules:
        gopcua:
          files: [$all, "!${base-path}/opcua/**", "!${base-path}/bridge/e2e/**"]
          deny:
            - {pkg: github.com/gopcua/opcua, desc: gopcua belongs in opcua/}
        pebble:
          files: [$all, "!${base-path}/spool/**"]
          deny:
            - {pkg: github.com/cockroachdb/pebble, desc: Pebble belongs in spool/}
        franz-go:
          files: [$all, "!${base-path}/uns/**", "!${base-path}/bridge/e2e/**"]
          deny:
            - {pkg: github.com/twmb/franz-go, desc: franz-go belongs in uns/}
        templates:
          files: [$all, "!$test", "!${base-path}/bridge/e2e/**"]
          deny:
            - {pkg: text/template, desc: &linker "it makes the linker keep every method, which costs 5 MB of memory"}
            - {pkg: html/template, desc: *linker}
        rigs:
          files: ["${base-path}/internal/**"]
          deny:
            - {pkg: github.com/uabridge/uabridge/bridge, desc: "the rigs in internal/ judge the bridge from outside"}
        opcua:
          files: ["${base-path}/opcua/**"]
          deny:
            - &spool {pkg: github.com/uabridge/uabridge/spool, desc: "only bridge/ joins opcua, spool and uns"}
            - &uns {pkg: github.com/uabridge/uabridge/uns, desc: "only bridge/ joins opcua, spool and uns"}
            - &bridge {pkg: github.com/uabridge/uabridge/bridge, desc: "bridge/ builds on this package"}
        spool:
          files: ["${base-path}/spool/**"]
          deny:
            - &opcua {pkg: github.com/uabridge/uabridge/opcua, desc: "only bridge/ joins opcua, spool and uns"}
            - *uns
            - *bridge
        uns:
          files: ["${base-path}/uns/**"]
          deny: [*opcua, *spool, *bridge]
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(.*\)$'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
