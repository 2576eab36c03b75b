package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/admin/cluster"
	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/hold"
)

func liftCommand() *cli.Command {
	return &cli.Command{
		Name:      "lift",
		Usage:     "end the holds that status shows, for a disk or a host",
		UsageText: "srptd lift [-c FILE] [--host HOST] [--kind KIND] [--exact-copy] [--forget] [--dry-run] [--json] [DISK]",
		Description: "Each kind of hold guards data, and ends by itself once its cause is mended. To lift one is to accept the risk:\n" +
			"  stale_device   the host's old device reaches the disk that its LUN means now\n" +
			"  write_through  the host's writes go to the cache, though it may send no flushes\n" +
			"  lost_file      a blank file is created in place of the missing one\n" +
			"  other_store    the store that the path leads to now is served as the disk, and hosts must attach it afresh\n" +
			"  smaller_store  the store is served though it has shrunk, and size may refill it with zeros\n" +
			"  stale_store    the store is served though a move has left it behind, or has not finished it\n" +
			"  lost_data      the store is served though it has lost writes\n" +
			"  revoked_access this gateway may give hosts what another has taken from them\n\n" +
			"In a cluster it acts on every gateway, and names those that it could not reach.\n\n" +
			"Example: srptd lift vm1 --host db1",
		Flags: []cli.Flag{
			daemonOrClusterFlag(),
			&cli.StringFlag{Name: "host", Usage: "only those of `HOST`: an initiator block's name, an IP address or a port GUID"},
			&cli.StringFlag{Name: "kind", Usage: "only those of this `KIND`"},
			&cli.BoolFlag{Name: "exact-copy", Usage: "let hosts carry on with another store, since it has all that they have written"},
			&cli.BoolFlag{Name: "forget", Usage: "also forget all the disks of HOST's paths that are not logged in; HOST must be an address or GUID"},
			dryRunFlag(),
			jsonFlag(),
		},
		Action: lift,
	}
}

func liftRequest(c *cli.Context) (control.Lift, error) {
	request := control.Lift{
		Disk: nameArgument(c, 0), Host: config.NormalName(c.String("host")), Kind: c.String("kind"),
		ExactCopy: c.Bool("exact-copy"), Forget: c.Bool("forget"), DryRun: c.Bool("dry-run"),
	}
	_, isPeer := config.PeerText(request.Host)
	switch {
	case c.NArg() > 1 || request.Disk == "" && request.Host == "":
		return request, usageErrorf("give one DISK, or --host, or both")
	case c.NArg() == 1 && request.Disk == "", c.IsSet("host") && request.Host == "":
		return request, usageErrorf("a name cannot be empty")
	case c.IsSet("kind") && !slices.Contains(hold.Kinds(), hold.Kind(request.Kind)):
		return request, usageErrorf("--kind must be one of %q", hold.Kinds())
	case request.Forget && (!isPeer || request.Disk != "" || request.Kind != ""):
		return request, usageErrorf("--forget needs --host with an IP address or port GUID, and takes no DISK or --kind")
	}
	return request, nil
}

func lift(c *cli.Context) error {
	request, err := liftRequest(c)
	if err != nil {
		return err
	}
	result, err := sendLift(c, request)
	return report(c, result, err, printLifted)
}

func sendLift(c *cli.Context, request control.Lift) (control.Lifted, error) {
	f, err := findClusterFile(c)
	if err != nil {
		return control.Lifted{}, err
	}
	if f.isLocal(request.Disk) {
		return askDaemon(c, control.Client.Lift, request)
	}
	return askGateways(c, f, func(all []cluster.Gateway) (control.Lifted, error) { return cluster.Lift(c.Context, all, request) })
}

func printLifted(c *cli.Context, result control.Lifted) error {
	printWarnings(c.App.ErrWriter, result.Warnings)
	printWarnings(c.App.ErrWriter, unreachedWarnings(result.Unreached, "its holds stay"))
	var lines []string
	for _, h := range result.Holds {
		line := fmt.Sprintf("disk %q: lifted %s", h.Disk, h.Kind)
		if h.LUN != nil {
			line += fmt.Sprintf(" for LUN %d of %s", *h.LUN, h.Peer)
		}
		lines = append(lines, line+onGateway(h.Gateway))
	}
	if result.Forgotten > 0 {
		lines = append(lines, "forgot "+countOf(result.Forgotten, "path"))
	}
	lines = append(lines, result.Changes...)
	if !result.Changed {
		lines = []string{"there is no such hold"}
	} else if c.Bool("dry-run") {
		lines = append(lines, "dry run: nothing was lifted")
	}
	return printLines(c.App.Writer, lines)
}

func holdTable(s control.Status) table {
	t := table{header: "HOLD\tDISK\tPEER\tTARGET\tLUN\tDETAIL"}
	for _, h := range s.Holds {
		lun := ""
		if h.LUN != nil {
			lun = fmt.Sprint(*h.LUN)
		}
		t.add(h.Kind, h.Disk, h.Peer, h.Target, lun, h.Detail)
	}
	return t
}
