package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
	"github.com/srptd/srptd/store"
)

// stateStopped stands for the ALUA state of a disk when no daemon runs.
const stateStopped = "stopped"

func promoteCommand() *cli.Command {
	return &cli.Command{
		Name:      "promote",
		Usage:     "make this server the active one for disks that have failover",
		UsageText: "srptd promote [-c FILE] [--json] DISK...",
		Description: "Opens each disk's store and turns it active. It never creates a file, and refuses one that is too small.\n" +
			"ALUA fences nothing: first demote the disks on the other server, or make sure that it is dead.\n" +
			"An rbd disk needs neither: its owner hands it over, and it then stays on this gateway.\n\n" +
			"Example: srptd promote vm1 vm2",
		Flags:  []cli.Flag{daemonFlag(), &cli.BoolFlag{Name: "json", Usage: "print JSON"}},
		Action: promote,
	}
}

func demoteCommand() *cli.Command {
	return &cli.Command{
		Name:      "demote",
		Usage:     "put disks that have failover in standby on this server",
		UsageText: "srptd demote [-c FILE] [--after-crash] [--json] DISK...",
		Description: "Drains, flushes and closes each disk's store. It succeeds only once no write can still land.\n" +
			"An rbd disk goes to another gateway, and is no longer kept on this one.\n\n" +
			"Example: srptd demote vm1 vm2",
		Flags: []cli.Flag{
			daemonFlag(),
			&cli.BoolFlag{Name: "after-crash", Usage: "also wait until a killed daemon's last writes have let go of the stores; no daemon need run"},
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
		},
		Action: demote,
	}
}

func aluaCommand() *cli.Command {
	return &cli.Command{
		Name:      "alua",
		Usage:     "show the state of disks that have failover",
		UsageText: "srptd alua [-c FILE] [--json] [DISK...]",
		Description: "Prints a line for each disk: active, standby, transitioning, unavailable, or stopped if no daemon runs; then its name.\n\n" +
			"Example: srptd alua vm1",
		Flags:  []cli.Flag{daemonFlag(), &cli.BoolFlag{Name: "json", Usage: "print JSON"}},
		Action: showALUA,
	}
}

func diskNames(c *cli.Context) (names []string) {
	for _, name := range c.Args().Slice() {
		names = append(names, config.NormalName(name))
	}
	return names
}

func move(c *cli.Context, promote bool) (control.Moved, error) {
	if c.NArg() == 0 {
		return control.Moved{}, usageErrorf("give at least one DISK")
	}
	client, err := control.Find(c.Context, c.String("config"))
	if err != nil {
		return control.Moved{}, err
	}
	return client.Move(c.Context, control.Move{Disks: diskNames(c), Promote: promote})
}

func promote(c *cli.Context) error {
	moved, err := move(c, true)
	if err != nil {
		return err
	}
	return printMoved(c, moved)
}

func demote(c *cli.Context) error {
	moved, err := move(c, false)
	noDaemon := errors.Is(err, control.ErrNotRunning)
	if c.Bool("after-crash") && (err == nil || noDaemon) {
		var disks []config.Disk
		if disks, err = failoverDisksInFile(c); err == nil {
			err = awaitFree(disks)
		}
		if noDaemon {
			moved = control.Moved{Disks: stopped(disks), Warnings: []string{}}
		}
	}
	if err != nil {
		return err
	}
	return printMoved(c, moved)
}

func awaitFree(disks []config.Disk) error {
	deadline := time.Now().Add(20 * time.Second)
	for _, d := range disks {
		err := tryStore(d.Path)
		for errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
			err = tryStore(d.Path)
		}
		switch {
		case errors.Is(err, syscall.EBUSY):
			return fmt.Errorf("disk %q: %s is still held, so a write may yet land on it", d.Name, d.Path)
		case err != nil:
			return fmt.Errorf("disk %q: cannot tell whether a write may yet land: %w", d.Name, err)
		}
	}
	return nil
}

// absentStore are the errors of a store that this server does not have, such as a DRBD secondary.
var absentStore = []syscall.Errno{syscall.ENOENT, syscall.ENXIO, syscall.ENODEV, syscall.ENOMEDIUM, syscall.EMEDIUMTYPE, syscall.EROFS}

// tryStore asks for the lock or the claim that a daemon's writes keep until they end. Nobody holds a store that is absent or unfit.
func tryStore(path string) error {
	file, err := store.Open(path, store.FileOptions{ReadOnly: true})
	if err == nil {
		_ = file.Close() // nothing was written
	}
	if errno, fromSystem := errors.AsType[syscall.Errno](err); !fromSystem || slices.Contains(absentStore, errno) {
		return nil
	}
	return err
}

// failoverDisksInFile returns the named ones, or with no names all.
func failoverDisksInFile(c *cli.Context) ([]config.Disk, error) {
	file, err := config.Load(cmp.Or(c.String("config"), config.DefaultFile))
	if err != nil {
		return nil, err
	}
	disks := slices.DeleteFunc(file.Disks, func(d config.Disk) bool { return !d.Failover && d.Type != config.RBD })
	return named(disks, diskNames(c), func(d config.Disk) string { return d.Name })
}

func named[T any](all []T, names []string, nameOf func(T) string) (chosen []T, err error) {
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(item T) bool { return nameOf(item) == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no disk %q with failover = true", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func stopped(disks []config.Disk) []control.ALUAState {
	states := []control.ALUAState{}
	for _, d := range disks {
		states = append(states, control.ALUAState{Name: d.Name, State: stateStopped})
	}
	return states
}

func showALUA(c *cli.Context) error {
	states, err := aluaStates(c)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return writeJSON(c.App.Writer, map[string][]control.ALUAState{"disks": states})
	}
	return printStates(c, states)
}

func aluaStates(c *cli.Context) ([]control.ALUAState, error) {
	client, err := control.Find(c.Context, c.String("config"))
	if errors.Is(err, control.ErrNotRunning) {
		disks, err := failoverDisksInFile(c)
		return stopped(disks), err
	} else if err != nil {
		return nil, err
	}
	status, err := client.Status(c.Context)
	if err != nil {
		return nil, err
	}
	states := []control.ALUAState{}
	for _, d := range status.Disks {
		if d.ALUAState != "" {
			states = append(states, control.ALUAState{Name: d.Name, State: d.ALUAState})
		}
	}
	return named(states, diskNames(c), func(s control.ALUAState) string { return s.Name })
}

func printMoved(c *cli.Context, result control.Moved) error {
	if c.Bool("json") {
		return writeJSON(c.App.Writer, result)
	}
	for _, warning := range result.Warnings {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
	}
	return printStates(c, result.Disks)
}

func printStates(c *cli.Context, states []control.ALUAState) error {
	for _, s := range states {
		if _, err := fmt.Fprintln(c.App.Writer, s.State, s.Name); err != nil {
			return err
		}
	}
	return nil
}
