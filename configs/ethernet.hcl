# Disks for RoCE, iWARP and IPoIB hosts, which log in with the strings that `srptd status` shows.

metrics = "127.0.0.1:9464" # /metrics and /healthz

log {
  level  = "info"
  format = "json" # changing this needs a restart
}

# The defaults. Adding or changing this block needs a restart.
limits {
  channels               = 5120
  channels_per_host      = 1280
  buffer_memory          = "1GiB"
  buffer_memory_per_host = "256MiB"
}

# Through the RDMA adapters, over IPv4 and IPv6.
listen "rdma" {
  address = "[::]:5555"
}

# Through plain TCP, for hosts that have no adapter and use the kernel's siw.
listen "tcp" {
  address = "[::]:5556"
}

disk "vm1" {
  path       = "/srv/srptd/vm1.img"
  size       = "40GiB"
  block_size = 4096
}

# A disk that another target served before. Hosts know it by these.
disk "moved" {
  path    = "/srv/srptd/moved.img"
  serial  = "01234567-89ab-cdef-0123-456789abcdef"
  naa     = "naa.60014050123456789abcdef012345678"
  vendor  = "LIO-ORG"
  product = "moved"
}

target "vms" {
  ioc_guid = "0202:c903:00a0:5de2" # keeps the login strings the same on a rebuilt server

  # An address is no proof of who is there: keep storage on a VLAN of its own.
  initiator "hypervisors" {
    addresses = ["192.0.2.16/28", "fd00:10::/64"]
    luns      = { 0 = "vm1", 1 = "moved" }
  }
}
