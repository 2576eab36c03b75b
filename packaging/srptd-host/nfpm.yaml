name: srptd-host
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
umask: 0o022
description: |
  attach the disks of srptd servers to this host, and keep them attached
  "srptd attach" logs the stock ib_srp driver in by every path. A service
  restores the disks at boot, and follows the servers' changes. This package
  starts no target.
depends:
  - libc6 (>= ${GLIBC})
  - libibverbs1
  - librdmacm1
  - ibverbs-providers
  - iproute2
  - kmod
  - udev
recommends: [multipath-tools, rdma-core]
contents:
  - { src: packaging/srptd-host/links, dst: /usr/lib/srptd-host/links, file_info: { mode: 0755 } }
  - { src: bin/package/srptd, dst: /usr/lib/srptd-host/srptd, file_info: { mode: 0755 } }
  - { src: bin/package/srptd.8.gz, dst: /usr/lib/srptd-host/srptd.8.gz }
  - { src: packaging/completions/srptd.bash, dst: /usr/lib/srptd-host/srptd.bash }
  - { src: packaging/completions/srptd.zsh, dst: /usr/lib/srptd-host/srptd.zsh }

  - { src: bin/package/srptd-host.service, dst: /lib/systemd/system/srptd-host.service, packager: deb }
  - { src: bin/package/srptd-host.service, dst: /usr/lib/systemd/system/srptd-host.service, packager: rpm }
  - { src: bin/package/66-srptd.rules, dst: /lib/udev/rules.d/66-srptd.rules, packager: deb }
  - { src: bin/package/66-srptd.rules, dst: /usr/lib/udev/rules.d/66-srptd.rules, packager: rpm }
  - { src: packaging/srptd-host/modules-load.conf, dst: /usr/lib/modules-load.d/srptd-host.conf }
  - { src: packaging/multipath/srptd.conf, dst: /etc/multipath/conf.d/srptd-host.conf, type: config|noreplace }
  - { src: docs, dst: /usr/share/doc/srptd-host/docs, type: tree }
  - { src: "*.md", dst: /usr/share/doc/srptd-host/ }
  - { src: LICENSE, dst: /usr/share/doc/srptd-host/copyright }
scripts:
  postinstall: packaging/srptd-host/postinst
  preremove: packaging/srptd-host/prerm
deb:
  triggers:
    interest_noawait: [/usr/bin/srptd]
overrides:
  deb:
    scripts:
      postremove: packaging/srptd-host/postrm
  rpm:
    depends:
      - libc.so.6(GLIBC_${GLIBC})(64bit)
      - libibverbs
      - librdmacm
      - iproute
      - kmod
      - systemd-udev
    recommends: [device-mapper-multipath, rdma-core]
    scripts:
      postinstall: packaging/rpm/srptd-host.post
      preremove: packaging/rpm/srptd-host.preun
