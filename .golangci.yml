version: "2"

run:
  build-tags: [lab, prometheus, ceph, cluster, upgrade, times, rpm]
  allow-serial-runners: true

linters:
  default: standard
  enable: [depguard, forbidigo]
  settings:
    forbidigo:
      forbid:
        - pattern: ^config\.(File|Memory|Null|RBD)$
          msg: only a driver asks what kind a disk is
    # Each rule lists what a folder may import from this project. Tests may import anything.
    depguard:
      rules:
        sys:
          list-mode: lax
          files: ["**/internal/sys/**", "!$test"]
          deny: &project
            - pkg: github.com/srptd/srptd/
              desc: imports point down; see docs/architecture.md
          allow:
            - github.com/srptd/srptd/internal/sys
        wire:
          list-mode: lax
          files: ["**/internal/wire/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/wire
        rdma:
          list-mode: lax
          files: ["**/internal/rdma/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/rdma
            - github.com/srptd/srptd/internal/sys
        ceph:
          list-mode: lax
          files: ["**/internal/ceph/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/ceph
            - github.com/srptd/srptd/internal/admin/errcode
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/target/scsi/alua
            - github.com/srptd/srptd/store
        client:
          list-mode: lax
          files: ["**/internal/client/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/client
            - github.com/srptd/srptd/internal/rdma
            - github.com/srptd/srptd/internal/wire
        host:
          list-mode: lax
          files: ["**/internal/host/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/host
            - github.com/srptd/srptd/internal/admin/errcode
            - github.com/srptd/srptd/internal/config$
            - github.com/srptd/srptd/internal/discovery/lookup
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/wire
        doctor:
          list-mode: lax
          files: ["**/internal/doctor/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/admin/control
            - github.com/srptd/srptd/internal/config$
            - github.com/srptd/srptd/internal/host$
            - github.com/srptd/srptd/internal/state$
            - github.com/srptd/srptd/internal/state/hold
            - github.com/srptd/srptd/internal/sys
        discovery:
          list-mode: lax
          files: ["**/internal/discovery/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/discovery
            - github.com/srptd/srptd/internal/rdma
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/wire
            - github.com/srptd/srptd/dm
            - github.com/srptd/srptd/ioc
            - github.com/srptd/srptd/mad
        scsi:
          list-mode: lax
          files: ["**/internal/target/scsi/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/target/scsi
            - github.com/srptd/srptd/internal/target/attribute
            - github.com/srptd/srptd/internal/target/wait
            - github.com/srptd/srptd/internal/state/attachment
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/store
        target:
          list-mode: lax
          files: ["**/internal/target/**", "!**/internal/target/scsi/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/target
            - github.com/srptd/srptd/internal/rdma$
            - github.com/srptd/srptd/internal/rdma/tie
            - github.com/srptd/srptd/internal/state/attachment
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/wire
        config:
          list-mode: lax
          files: ["**/internal/config/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/config
            - github.com/srptd/srptd/internal/admin/errcode
            - github.com/srptd/srptd/internal/ceph/rbd
            - github.com/srptd/srptd/internal/rdma$
            - github.com/srptd/srptd/internal/rdma/tie
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/target/limits
            - github.com/srptd/srptd/internal/target/scsi$
            - github.com/srptd/srptd/internal/wire
            - github.com/srptd/srptd/ioc
        state:
          list-mode: lax
          files: ["**/internal/state/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/state
            - github.com/srptd/srptd/internal/admin/errcode
            - github.com/srptd/srptd/internal/config$
            - github.com/srptd/srptd/internal/discovery/advertise
            - github.com/srptd/srptd/internal/sys
            - github.com/srptd/srptd/internal/target/scsi$
            - github.com/srptd/srptd/internal/target/scsi/reservation
            - github.com/srptd/srptd/internal/target/scsi/saved
        admin:
          list-mode: lax
          files: ["**/internal/admin/**", "!**/internal/admin/cluster/**", "!**/internal/admin/volume/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/admin
            - github.com/srptd/srptd/internal/ceph/rbd
            - github.com/srptd/srptd/internal/config
            - github.com/srptd/srptd/internal/state
            - github.com/srptd/srptd/internal/sys
        cluster:
          list-mode: lax
          files: ["**/internal/admin/cluster/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/admin
            - github.com/srptd/srptd/internal/ceph
            - github.com/srptd/srptd/internal/config
            - github.com/srptd/srptd/internal/target/scsi/cluster
            - github.com/srptd/srptd/internal/target/scsi/reservation
        volume:
          list-mode: lax
          files: ["**/internal/admin/volume/**", "!$test"]
          deny: *project
          allow:
            - github.com/srptd/srptd/internal/admin/cluster
            - github.com/srptd/srptd/internal/admin/errcode
            - github.com/srptd/srptd/internal/ceph
        daemon:
          list-mode: lax
          files: ["**/internal/daemon/**", "!**/internal/daemon/driver/ceph/**", "!**/internal/daemon/member/**", "!$test"]
          deny:
            - pkg: github.com/srptd/srptd/internal/ceph
              desc: only the Ceph driver and package member reach Ceph
            - pkg: github.com/srptd/srptd/internal/admin/provision
              desc: the daemon writes no configuration
            - pkg: github.com/srptd/srptd/internal/client
              desc: the daemon is no initiator
        parts-of-the-daemon:
          list-mode: lax
          files: ["**/internal/daemon/*/**/*.go", "**/internal/daemon/*/*.go", "!$test"]
          deny:
            - pkg: github.com/srptd/srptd/internal/daemon/driver/
              desc: only package daemon names the drivers
            - pkg: github.com/srptd/srptd/internal/daemon/reconcile
              desc: read a served.State, or propose a plan
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/daemon/
      - linters: [forbidigo]
        path: ^internal/daemon/driver/|_test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
