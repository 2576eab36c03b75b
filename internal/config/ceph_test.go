package config

import (
	"strings"
	"testing"
)

func loadCephDisks(t *testing.T, text string) (*Config, error) {
	const file = "/etc/srptd/srptd.hcl"
	draft, err := Decode(file, []Source{{file, []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return draft.Check()
}

func TestCephDisk(t *testing.T) {
	c, err := loadCephDisks(t, "disk \"a\" {\ntype = \"rbd\"\nimage = \"p/n/i\"\nceph_user = \"client.gw\"\n}\n")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := c.Disks[0].Ceph, (Ceph{Image: "p/n/i", Config: "/etc/ceph/ceph.conf", User: "gw"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadCephDisks(t *testing.T) {
	for keys, want := range map[string]string{
		`type = "rbd"`:                                                            "needs an image",
		`path = "/a"; prefer_server = 1`:                                          `prefer_server needs type = "rbd"`,
		`type = "rbd"; image = "p/i"; failover = true`:                            "fails over by itself",
		`type = "rbd"; image = "p/i"; write_cache = true`:                         "has no write cache",
		`image = "p/i"`:                                                           `image needs type = "rbd"`,
		`type = "rbd"; image = "i"`:                                               "write POOL/",
		`type = "rbd"; image = "p/i@s"`:                                           "needs read_only = true",
		`type = "rbd"; image = "p/i"; path = "/a"`:                                "an rbd disk has no path",
		`type = "rbd"; image = "p/i"; ceph_user = ""`:                             "a Ceph user's name",
		`type = "rbd"; image = "p/i"; read_only = true; size = "1G"`:              "leave size out",
		`type = "rbd"; image = "p/i"; }; disk "b" {; type = "rbd"; image = "p/i"`: "another disk has the image p/i",
	} {
		_, err := loadCephDisks(t, strings.ReplaceAll(`disk "a" {;`+keys+";};", ";", "\n"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
