package main

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/rdma/verbs"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "check a configuration file",
		Description: "Reports every error and warning with its file and line.\n" +
			"It opens no disk and changes nothing, so it is safe beside a running daemon.",
		Flags:  []cli.Flag{configFlag()},
		Action: check,
	}
}

func check(c *cli.Context) error {
	if c.Args().Present() {
		return usageErrorf("check takes its file with -c: srptd check -c %s", c.Args().First())
	}
	file := cmp.Or(c.String("config"), config.DefaultFile)
	loaded, err := config.Load(file)
	if err != nil {
		return err
	}
	warnings := loaded.Warnings.Strings()
	for _, l := range loaded.Listeners {
		if l.Kind != config.TCP && !verbs.Built {
			warnings = append(warnings, fmt.Sprintf("%s: this srptd was built without cgo, so it cannot start with the listener %s", file, l))
		}
	}
	printWarnings(c.App.ErrWriter, warnings)
	_, err = fmt.Fprintf(c.App.Writer, "%s is valid: %s, %s, %s\n", file,
		countOf(len(loaded.Listeners), "listener"), countOf(len(loaded.Disks), "disk"), countOf(len(loaded.Targets), "target"))
	return err
}
