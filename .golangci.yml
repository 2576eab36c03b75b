version: "2"

run:
  build-tags: [lab, ceph, cluster, upgrade]
  allow-serial-runners: true

linters:
  default: standard

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
