package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/admin/cluster"
	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/config"
)

func evictCommand() *cli.Command {
	return &cli.Command{
		Name:      "evict",
		Usage:     "end a host's sessions",
		ArgsUsage: "HOST",
		Description: "HOST is the name of an initiator block, or the IP address or port GUID of one path.\n" +
			"Its commands are aborted and its RESERVE ends. Its persistent reservations stay.\n" +
			"A host that is alive logs in again within seconds, unless the configuration no longer lets it.\n" +
			"In a cluster it acts on every gateway, and names those that it could not reach.\n\n" +
			"Example: srptd evict db1",
		Flags: []cli.Flag{
			daemonOrClusterFlag(),
			&cli.StringFlag{Name: "target", Usage: "end only its sessions with the target `NAME`"},
			jsonFlag(),
		},
		Action: evict,
	}
}

func evict(c *cli.Context) error {
	result, err := sendEvict(c, control.Evict{Host: nameArgument(c, 0), Target: targetOf(c)})
	return report(c, result, err, printEvicted)
}

func sendEvict(c *cli.Context, request control.Evict) (control.Evicted, error) {
	f, err := findClusterFile(c)
	if err != nil {
		return control.Evicted{}, err
	}
	if f.Config == nil || slices.ContainsFunc(f.Targets, func(t config.Target) bool { return t.Name == request.Target }) {
		return askDaemon(c, control.Client.Evict, request)
	}
	return askGateways(c, f, func(all []cluster.Gateway) (control.Evicted, error) { return cluster.Evict(c.Context, all, request) })
}

func printEvicted(c *cli.Context, result control.Evicted) error {
	printWarnings(c.App.ErrWriter, unreachedWarnings(result.Unreached, "the host may still be logged in there"))
	var lines []string
	for _, s := range result.Sessions {
		lines = append(lines, fmt.Sprintf("logged %s out of target %q%s (initiator %q, %s)", s.Peer, s.Target, onGateway(s.Gateway), s.Initiator, countOf(len(s.Channels), "channel")))
	}
	if !result.Changed {
		lines = []string{"the host has no session"}
	}
	return printLines(c.App.Writer, lines)
}
