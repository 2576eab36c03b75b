package aio

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// This can fail only under the race detector.
func TestWhatPrecedesASubmissionPrecedesItsCompletion(t *testing.T) {
	c, err := New()
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "empty"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	operation, refused := &Operation{Opcode: Read, FD: int32(file.Fd())}, make(chan error, 1)
	prepared := false
	go func() {
		prepared = true
		if started, errno := c.Submit([]*Operation{operation}); started == 0 {
			refused <- errno
		}
	}()
	for _, ok := c.Next(); !ok; _, ok = c.Next() {
		if len(refused) > 0 {
			t.Fatal(<-refused)
		}
		runtime.Gosched()
	}
	if !prepared {
		t.Error("the completion came first")
	}
}
