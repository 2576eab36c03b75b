package main

import (
	"strings"
	"testing"
)

func TestImport(t *testing.T) {
	inOwnFolder(t)
	putFile(t, "scst.conf", "HANDLER vdisk_fileio {\nDEVICE a {\nfilename /srv/a\nremovable 1\n}\n}\n"+
		"TARGET_DRIVER ib_srpt {\nTARGET t {\nenabled 1\nLUN 0 a\n}\n}\n")
	putFile(t, "lio.json", `{"storage_objects": []}`)

	printed := expectExit(t, exitDone, "import scst scst.conf --ioc-guid 0002:c903:00a0:5de2", `ioc_guid = "0x0002c90300a05de2"`)
	putFile(t, "new.hcl", printed)
	expectExit(t, exitDone, "check -c new.hcl", "1 listener, 1 disk, 1 target")
	var stdout, stderr strings.Builder
	run([]string{"srptd", "import", "scst", "scst.conf"}, &stdout, &stderr)
	if !strings.Contains(stderr.String(), `warning: DEVICE "a": not kept: "removable 1"`) {
		t.Errorf("standard error has %q", &stderr)
	}

	expectExit(t, exitDone, "import lio lio.json", `listen "ib"`)
	expectExit(t, exitDone, "import lio --help", "Example: srptd import lio")
	expectExit(t, exitFailed, "import lio scst.conf", "scst.conf: line 1: this is not the JSON")
	expectExit(t, exitFailed, "import scst missing", "no such file")
	expectExit(t, exitUsage, "import scst", "FILE")
	expectExit(t, exitUsage, "import tgt a", "lio, scst")
	expectExit(t, exitUsage, "import scst scst.conf --ioc-guid 12", "is not a GUID")
}
