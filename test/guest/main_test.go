//go:build lab

// Package guest holds the tests that run as root inside the lab's virtual machine.
// test/lab/run builds and starts them; a test's name picks its boot.
package guest

import (
	"flag"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It is long because the guest is emulated.
const patience = 60 * time.Second

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() == "" && fabricName() == "" {
		log.Fatal("these tests load kernel modules and write to disks: start them with test/lab/run")
	}
	bin, err := filepath.Abs("bin/lab")
	if err != nil {
		log.Fatal(err)
	}
	for name, value := range map[string]string{"PATH": bin + ":" + os.Getenv("PATH"), "TMPDIR": "/dev/shm"} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// check ends the test on an error.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// waitFor polls until done returns true, and ends the test if it never does.
func waitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

func wantText(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}
