package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/attachment"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
	"github.com/srptd/srptd/internal/initiator"
	"github.com/srptd/srptd/internal/login"
	"github.com/srptd/srptd/internal/rdma/iwarp"
	"github.com/srptd/srptd/internal/rdma/verbs"
)

const loginStringHelp = "STRING is what Linux's add_target takes: id_ext=HEX,ioc_guid=HEX,dest=IP:PORT. The target may be any vendor's.\n" +
	"Unless STRING has an initiator_ext, a random one is used, so that no host is evicted."

func initiatorFlags() []cli.Flag {
	return []cli.Flag{
		daemonFlag(),
		&cli.BoolFlag{Name: "verbs", Usage: "connect through an RDMA adapter, not the built-in transport"},
		&cli.BoolFlag{Name: "crc", Usage: "ask for a checksum on every frame of the built-in transport"},
		&cli.BoolFlag{Name: "json", Usage: "print JSON"},
	}
}

// destination is a target for probe or bench.
type destination struct {
	Name   string `json:"name,omitempty"` // known only for the local daemon's
	Login  string `json:"login_string"`
	config initiator.Config
}

func (d destination) String() string {
	if d.Name == "" {
		return d.Login
	}
	return fmt.Sprintf("%q at %s", d.Name, d.Login)
}

// destinations returns the target in the argument or else the local daemon's, at least one.
func destinations(c *cli.Context) ([]destination, error) {
	switch {
	case c.NArg() > 1:
		return nil, usageErrorf("%s takes one login string, without spaces, but got %d arguments", c.Command.Name, c.NArg())
	case c.NArg() == 1 && c.IsSet("config"):
		return nil, usageErrorf("give a login string or --config, not both")
	case c.NArg() == 1:
		d, err := newDestination(c, "", c.Args().First())
		if err != nil {
			return nil, usageError{err}
		}
		return []destination{d}, nil
	}
	status, err := daemonStatus(c)
	if err != nil {
		return nil, err
	}
	if len(status.Targets) == 0 {
		return nil, errors.New("the local daemon has no targets")
	}
	found := make([]destination, len(status.Targets))
	for i, target := range status.Targets {
		text, err := localLogin(target, c.Bool("verbs"))
		if err != nil {
			return nil, err
		}
		if found[i], err = newDestination(c, target.Name, text); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func newDestination(c *cli.Context, name, text string) (destination, error) {
	s, err := login.Parse(text)
	if err != nil {
		return destination{}, err
	}
	dial := iwarp.Options{CRC: c.Bool("crc")}.Dial
	if c.Bool("verbs") {
		if c.Bool("crc") {
			return destination{}, usageErrorf("--crc is for the built-in transport, so it cannot go with --verbs")
		}
		dial = verbs.Dial
	}
	d := destination{Name: name, Login: s.String()}
	d.config, err = initiator.NewConfig(dial, s)
	d.config.Login.Tag = attachment.OneShotTag
	return d, err
}

func localLogin(target control.Target, useVerbs bool) (string, error) {
	last := map[string]string{} // by kind of listener; a wildcard's last string is for loopback
	for _, l := range target.Logins {
		kind, _, _ := strings.Cut(l.Listener, "://")
		last[kind] = l.String
	}
	switch tcp, rdma := last[config.TCP], last[config.RDMA]; {
	case useVerbs && rdma != "":
		return rdma, nil
	case useVerbs:
		return "", errors.New("the local daemon has no working rdma listener, which --verbs needs")
	case tcp != "":
		return tcp, nil
	case rdma != "":
		return "", errors.New("the local daemon has no tcp listener; add --verbs to use its rdma listener")
	}
	return "", errors.New("the local daemon has no working tcp or rdma listener; only the kernel can log in through an ib listener")
}
