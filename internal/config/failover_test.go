package config

import (
	"strings"
	"testing"
)

func TestFailoverIsSafeOrRefused(t *testing.T) {
	const pair = "server_id = 2\ndisk \"d\" {\npath = \"/dev/drbd0\"\nsize = \"1G\"\nserial = \"s\"\nfailover = true\n}\n"
	load := func(oldAndNew ...string) (*Config, error) {
		draft, err := Decode("/etc/x.hcl", []Source{{Path: "/etc/x.hcl", Content: []byte(strings.NewReplacer(oldAndNew...).Replace(pair))}})
		if err != nil {
			return nil, err
		}
		return draft.Check()
	}
	c, err := load()
	if err != nil {
		t.Fatal(err)
	}
	if d := c.Disks[0]; d.WriteCache || d.Direct != Yes || d.Server != 2 {
		t.Errorf("the defaults are %+v", d)
	}
	if _, err := load("failover", "write_cache = true\nfailover"); err != nil {
		t.Errorf("a device's own cache: %v", err)
	}
	for want, edit := range map[string][]string{
		"needs a server_id":       {"server_id = 2", ""},
		"1 to 255":                {"= 2", "= 256"},
		"needs a serial":          {`serial = "s"`, ""},
		"derive its own":          {`serial = "s"`, `naa = "60014051234567890123456789abcdef"`},
		"see two disks":           {`serial = "s"`, `eui = "0123456789abcdef"`},
		"needs a size":            {`size = "1G"`, ""},
		"not a memory disk":       {`path = "/dev/drbd0"`, `type = "memory"`},
		"needs direct = true":     {"/dev/drbd0", "/srv/a.img", "failover", "write_cache = true\nfailover"},
		"device needs direct I/O": {"failover", "direct = false\nfailover"},
	} {
		if _, err := load(edit...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
