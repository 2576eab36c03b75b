package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const failoverServer = emptyServer + `
server_id = 1
disk "a" {
  path     = "a.img"
  size     = "1M"
  serial   = "a"
  failover = true
}
target "t" {}
`

func (o operator) prints(line, want string) {
	o.t.Helper()
	if stdout, _ := o.run(o.t, 0, words(line)...); stdout != want+"\n" {
		o.t.Fatalf("%s printed %q, want %q", line, stdout, want)
	}
}

func TestFailoverCommands(t *testing.T) {
	o := newOperator(t, newUser(t), failoverServer)
	o.prints("alua", "stopped a")
	o.refused("promote a", "no srptd runs")
	kill := o.startDaemon()
	o.run(t, 2, words("promote")...)
	o.refused("promote b", `no disk "b"`)
	o.refused("alua b", `no disk "b"`)
	o.refused("promote a", "a.img") // which it must not create
	o.write("a.img", strings.Repeat("x", 4096))
	o.refused("promote a", "fewer than")
	o.prints("alua a", "standby a")

	o.write("a.img", strings.Repeat("x", 1<<20))
	for _, step := range [][2]string{{"promote a", "active a"}, {"demote a", "standby a"}, {"promote a", "active a"}} {
		if first, second := o.do(step[0]), o.do(step[0]); !first.Changed || second.Changed {
			t.Errorf("%s gave %+v, then %+v", step[0], first, second)
		}
		o.prints("alua", step[1])
	}

	kill()
	o.refused("demote a", "no srptd runs")
	o.prints("demote --after-crash a", "stopped a")
	o.startDaemon()
	o.prints("demote --after-crash a", "standby a")
	check(t, os.Chmod(filepath.Join(o.home, "a.img"), 0))
	o.refused("demote --after-crash a", "cannot tell")
}
