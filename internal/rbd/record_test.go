package rbd

import (
	"strings"
	"testing"
)

const firstFormat = `{"format":1,"serial":"s","naa":"6001","block_size":512,"gateway":"g","client":"client.7"}`

func TestRecordFormat(t *testing.T) {
	want := record{Format: 1, Identity: Identity{"s", "6001", 512}, Gateway: "g", Client: "client.7"}
	if got, err := decodeRecord([]byte(firstFormat)); got != want || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
	if text := string(want.encode()); len(text) != 4096 || strings.TrimSpace(text) != firstFormat {
		t.Errorf("got %q", text)
	}
	for text, want := range map[string]string{"": "damaged", `{"format":1}`: "damaged", `{"format":2,"serial":[]}`: "format 2"} {
		if _, err := decodeRecord([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(firstFormat))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeRecord(data)
		if err == nil && r.checkBreak(holder{client: r.Client + "0"}, r.Gateway) == nil {
			t.Error("it allows a stranger's lock to be broken")
		}
	})
}

func FuzzParseName(f *testing.F) {
	for _, name := range []string{"p/i", "p/n/i@s", "i", "p//i", "p/i@", "p/i\x00", "a/b/c/d"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := ParseName(text)
		again := strings.TrimSuffix(strings.Replace(n.Pool+"/"+n.Namespace+"/"+n.Image, "//", "/", 1)+"@"+n.Snapshot, "@")
		if err == nil && (again != text || strings.Contains(text, "\x00")) {
			t.Errorf("%q gave %+v", text, n)
		}
	})
}
