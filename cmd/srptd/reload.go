package main

import (
	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/admin/control"
)

func reloadCommand() *cli.Command {
	return &cli.Command{
		Name:  "reload",
		Usage: "apply the configuration file to the running daemon",
		Description: "Adds, removes and changes targets, disks, LUNs, access rules and listeners while other I/O goes on,\n" +
			"and prints what changed. If any part cannot be applied, nothing changes. SIGHUP does the same.\n" +
			"Example: srptd reload --dry-run",
		Flags: []cli.Flag{
			daemonFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "only print what would change"},
			&cli.BoolFlag{Name: "force", Usage: "go ahead though that erases a memory disk, closes a file that was deleted, or takes a standby out of its pair"},
			jsonFlag(),
		},
		Action: reload,
	}
}

// reloaded is what --json prints. No list is ever null.
type reloaded struct {
	Changed  bool     `json:"changed"`
	DryRun   bool     `json:"dry_run"`
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings"`
}

func reload(c *cli.Context) error {
	request := control.Reload{DryRun: c.Bool("dry-run"), Force: c.Bool("force")}
	result, err := askDaemon(c, control.Client.Reload, request)
	if err != nil {
		return err
	}
	return report(c, reloaded{len(result.Changes) > 0, request.DryRun, append([]string{}, result.Changes...), append([]string{}, result.Warnings...)}, nil, printReloaded)
}

func printReloaded(c *cli.Context, result reloaded) error {
	printWarnings(c.App.ErrWriter, result.Warnings)
	lines := result.Changes
	if len(lines) == 0 {
		lines = []string{"no changes"}
	} else if result.DryRun {
		lines = append(lines, "dry run: nothing was applied")
	}
	return printLines(c.App.Writer, lines)
}
