package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// writeTree returns the folder that it has put the files in.
func writeTree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestInclude(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"main.hcl":            `include = ["conf.d/*.hcl", "*.hcl", "conf.d/a.hcl", "conf.d/*.none"]` + "\n" + inTarget("any = true\nluns = { 0 = \"b\" }"),
		"conf.d/b.hcl":        `disk "b" { path = "b.img" }`,
		"conf.d/a.hcl":        "\ufeffdisk \"a\" { path = \"../a.img\" }\r\n",
		"conf.d/.#b.hcl":      "an editor's",
		"conf.d/b.hcl.orig":   "a backup",
		"conf.d/old.hcl/what": "a folder",
	})
	c, err := Load(dir + "/main.hcl")
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, disk := range c.Disks {
		paths = append(paths, disk.Path)
	}
	if want := []string{"/a", dir + "/a.img", dir + "/conf.d/b.img"}; !reflect.DeepEqual(paths, want) {
		t.Errorf("the disks are %q, want %q", paths, want)
	}
	if want := []string{dir + "/conf.d/a.hcl", dir + "/conf.d/b.hcl"}; !reflect.DeepEqual(c.Included, want) {
		t.Errorf("included %q, want %q", c.Included, want)
	}
}

func TestErrorsNameTheIncludedFile(t *testing.T) {
	const uses = "\ndisk \"a\" { path = \"/a\" }\ntarget \"t\" { luns = { 0 = \"b\" } }"
	const b = "disk \"b\" { path = \"/b\" }\n"
	for _, test := range []struct{ include, other, want string }{
		{"*.hcl", b + `disk "a" { path = "/c" }`, `DIR/other.hcl:2: disk "a" is already defined on line 2 of DIR/main.hcl`},
		{"*.hcl", b + `state_dir = "/x"`, `DIR/other.hcl:2: unknown key "state_dir" in an included file`},
		{"*.hcl", b + `include = ["x"]`, `DIR/other.hcl:2: unknown key "include" in an included file`},
		{"*.hcl", `disk "b" { path = "other.hcl" }`, `DIR/other.hcl:1: path: DIR/other.hcl is the configuration file`},
		{"*.hcl", `disk "b" {`, `DIR/other.hcl:1: Unclosed`},
		{"*.hcl", "", `DIR/other.hcl: the file is empty`},
		{"*.hcl", "#" + strings.Repeat(" ", MaxSize-2), `DIR/main.hcl:1: include: with DIR/other.hcl, the configuration is larger`},
		{"gone/*.hcl", b, `DIR/main.hcl:1: include: open DIR/gone: no such file`},
		{"gone.hcl", b, `DIR/main.hcl:1: include: read the configuration: open DIR/gone.hcl: no such file`},
	} {
		dir := writeTree(t, map[string]string{"main.hcl": `include = ["` + test.include + `"]` + uses, "other.hcl": test.other})
		_, err := Load(dir + "/main.hcl")
		if want := "has 1 error:\n" + strings.ReplaceAll(test.want, "DIR", dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestSameLooksAtMeaning(t *testing.T) {
	c := mustParse(t, sample)
	if !c.Same(mustParse(t, "# a comment\n"+strings.Replace(sample, "100 GiB", "100G", 1))) {
		t.Error("a comment or a spelling made a difference")
	}
	if c.Same(mustParse(t, strings.Replace(sample, `"3" =`, `"4" =`, 1))) {
		t.Error("a LUN's number made no difference")
	}
}
