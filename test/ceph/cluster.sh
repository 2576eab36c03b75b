# shellcheck shell=bash
# Sourced from the top folder. It gives the script a Ceph in the folder $cluster until it ends, with CEPH_CONF, the tools and the libraries.

test/lab/need python3
cluster=$(mktemp -d)
end_cluster() { test/ceph/microceph stop "$cluster"; rm -rf "$cluster"; }
trap end_cluster EXIT
trap exit INT TERM
CEPH_CONF=$(test/ceph/microceph start "$cluster")
export CEPH_CONF
eval "$(test/ceph/microceph env | grep -E '^export (PATH|LD_LIBRARY_PATH|PYTHONPATH)=')"
