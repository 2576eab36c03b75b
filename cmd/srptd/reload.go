package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/control"
)

func reloadCommand() *cli.Command {
	return &cli.Command{
		Name:  "reload",
		Usage: "apply the configuration file to the running daemon",
		Description: "Adds, removes and changes targets, disks, LUNs, access rules and listeners while other I/O goes on,\n" +
			"and prints what changed. If any part cannot be applied, nothing changes. SIGHUP does the same.",
		Flags: []cli.Flag{
			daemonFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "only print what would change"},
		},
		Before: noArguments,
		Action: reload,
	}
}

func reload(c *cli.Context) error {
	request := control.Reload{DryRun: c.Bool("dry-run")}
	client, err := control.Find(c.Context, c.String("config"))
	if err != nil {
		return err
	}
	result, err := client.Reload(c.Context, request)
	if err != nil {
		return err
	}
	printWarnings(c.App.ErrWriter, result.Warnings)
	lines := result.Changes
	if len(lines) == 0 {
		lines = []string{"no changes"}
	} else if request.DryRun {
		lines = append(lines, "dry run: nothing was applied")
	}
	_, err = fmt.Fprintln(c.App.Writer, strings.Join(lines, "\n"))
	return err
}
