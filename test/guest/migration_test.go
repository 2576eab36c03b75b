//go:build lab

package guest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// It follows docs/migrating.md, and runs that page's script as printed.
func TestAloneIBMigrationFromLIO(t *testing.T) {
	identity := func(s *session) (values []string) {
		s.disk(0)
		for _, name := range []string{"wwid", "vendor", "model", "block/*/size", "block/*/queue/logical_block_size"} {
			values = append(values, readFile(t, glob(t, s.lunFile(0, name))[0]))
		}
		serial := readFile(t, s.lunFile(0, "vpd_pg80"))[4:]
		return append(values, strings.TrimRight(serial, "\x00"))
	}
	loadDMModule(t)
	old := logIn(t, startLIO(t, newImage(t, 16<<20)))
	before := identity(old)
	fio(t, old.disk(0), "--size=2m", "--bs=64k", "--end_fsync=1")
	data := readStart(t, old.disk(0))

	_, script, _ := strings.Cut(readFile(t, "docs/migrating.md"), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	guid := readFile(t, "/sys/module/ib_srpt/parameters/srpt_service_guid")
	acl := filepath.Base(glob(t, "/sys/kernel/config/target/srpt/*/tpgt_1/acls/*")[0])
	d := newDaemon(t, shell(t, script)+"\n"+listenBlock()+fmt.Sprintf(`
target "storage" {
  ioc_guid = %q
  initiator "db1" {
    port_ids = [%q]
    luns     = { 0 = "disk" }
  }
}`, guid, acl))
	staged := d.configPath + ".new"
	run(t, "mv", d.configPath, staged)
	d.writeConfig("") // as installed, it serves nothing
	run(t, "srptd", "check", "-c", staged)

	stopLIO(t)
	run(t, "mv", staged, d.configPath)
	d.start()
	target := stockLoginStrings(t, 1)[0]
	if _, err := tryLogIn(t, "ib1", target); !errors.Is(err, syscall.EEXIST) {
		t.Errorf("beside the stale login, logging in gave %v; the runbook says EEXIST", err)
	}
	old.logOut()

	s := logIn(t, target)
	if after := identity(s); !slices.Equal(after, before) {
		t.Errorf("the disk's identity changed\nfrom %q\nto   %q", before, after)
	}
	if readStart(t, s.disk(0)) != data {
		t.Error("the data changed")
	}
}
