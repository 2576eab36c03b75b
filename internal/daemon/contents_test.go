package daemon

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// It needs qemu-utils, which "make test" installs.
func TestAHypervisorsImageGetsAWarning(t *testing.T) {
	for _, c := range []struct{ options, format string }{
		{"-f qcow2", "qcow2"},
		{"-f vmdk", "VMDK"},
		{"-f vmdk -o subformat=monolithicFlat", "VMDK"},
		{"-f vhdx", "VHDX"},
		{"-f raw", ""},
	} {
		t.Run(c.options, func(t *testing.T) {
			r := newRig(t)
			for _, name := range []string{"a.img", "b.img"} {
				must(t, exec.Command("qemu-img", strings.Fields("create "+c.options+" "+r.path(name)+" 1M")...).Run())
			}
			must(t, r.start(base))
			reloaded, err := r.tryReload(base + fileDisk("b", `size = "1M"`))
			must(t, err)
			for name, said := range map[string]string{"a.img": r.log.String(), "b.img": strings.Join(reloaded.Warnings, "\n")} {
				if c.format == "" && strings.Contains(said, "header") ||
					c.format != "" && !strings.Contains(said, name+" starts with a "+c.format+" header") {
					t.Errorf("of %s it said:\n%s", name, said)
				}
			}
		})
	}
}

// The lab has a real device with such sectors.
func TestLargeSectorsGetAWarningUnlessTheBlockSizeIsGiven(t *testing.T) {
	for _, c := range []struct {
		sector, block int
		given, warns  bool
	}{{4096, 512, false, true}, {4096, 512, true, false}, {4096, 4096, true, false}, {512, 512, false, false}} {
		tx := new(transaction)
		p := diskPlan{config: config.Disk{BlockSize: c.block, BlockSizeGiven: c.given}, found: storage.Found{Sector: c.sector}}
		if p.warnOfContents(tx); len(tx.warnings) > 0 != c.warns {
			t.Errorf("%+v: %q", c, tx.warnings)
		}
	}
}

func TestWritingOutTheDefaultForDirectReopensNothing(t *testing.T) {
	r := running(t, base)
	h := r.logIn()
	r.reload(edited(base, `size = "1M"`, "size = \"1M\"\ndirect = false"), `disk "a": direct changed from the default to false`)
	h.wantSense("")
}
