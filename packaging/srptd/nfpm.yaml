name: srptd
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
umask: 0o022
description: |
  SCSI RDMA Protocol (SRP) target in userspace
  srptd serves files and block devices as SCSI disks over InfiniBand, RoCE
  and iWARP. Hosts attach with the stock ib_srp driver.
depends:
  - libc6 (>= ${GLIBC})
  - libibverbs1
  - librdmacm1
  - ibverbs-providers
recommends: [rdma-core]
suggests: [librbd1, srptd-dkms]
contents:
  - { src: bin/package/srptd, dst: /usr/bin/srptd, file_info: { mode: 0755 } }
  - { src: packaging/srptd/srptd.hcl, dst: /etc/srptd/srptd.hcl, type: config|noreplace }
  - { src: packaging/srptd/srptd.service, dst: /lib/systemd/system/srptd.service, packager: deb }
  - { src: packaging/srptd/srptd.service, dst: /usr/lib/systemd/system/srptd.service, packager: rpm }
  - { src: bin/package/srptd.8.gz, dst: /usr/share/man/man8/srptd.8.gz }
  - { src: packaging/completions/srptd.bash, dst: /usr/share/bash-completion/completions/srptd }
  - { src: packaging/completions/srptd.zsh, dst: /usr/share/zsh/vendor-completions/_srptd }
  - { src: packaging/ocf/disks, dst: /usr/lib/ocf/resource.d/srptd/disks, file_info: { mode: 0755 } }
  - { src: packaging/multipath/srptd.conf, dst: /usr/share/srptd/multipath/srptd.conf }
  - { src: packaging/srptd/alerts.yml, dst: /usr/share/srptd/alerts.yml }
  - { src: packaging/srptd/dashboard.json, dst: /usr/share/srptd/dashboard.json }
  - { src: docs, dst: /usr/share/doc/srptd/docs, type: tree }
  - { src: "*.md", dst: /usr/share/doc/srptd/ }
  - { src: docs/reference/configuration.md, dst: /usr/share/doc/srptd/configuration.md, type: symlink } # srptd.hcl names it
  - { src: configs/*.hcl, dst: /usr/share/doc/srptd/examples/ }
  - { src: LICENSE, dst: /usr/share/doc/srptd/copyright }
scripts:
  postinstall: packaging/srptd/postinst
  preremove: packaging/srptd/prerm
  postremove: packaging/srptd/postrm
overrides:
  rpm:
    depends:
      - libc.so.6(GLIBC_${GLIBC})(64bit)
      - libibverbs
      - librdmacm
    scripts:
      postinstall: packaging/rpm/srptd.post
      preremove: packaging/rpm/srptd.preun
      postremove: packaging/rpm/srptd.postun
