package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/cmd/srptd/internal/logqueue"
	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon"
	"github.com/srptd/srptd/internal/state"
	"github.com/srptd/srptd/internal/sys/polling"
)

// shutdownTimeout is below systemd's 90 s, so that the log names a hung disk before the kill.
const shutdownTimeout = 60 * time.Second

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:      "serve",
		Usage:     "run the daemon",
		UsageText: "srptd serve [-c FILE]\nsrptd serve [--listen LISTENER]... [--allow HOST]... [--size SIZE] [--format raw] [--read-only] DISK...",
		Description: "Serves what the configuration file describes or, with no file, each DISK as a LUN of one target.\n" +
			"A DISK is a file or a block device. By default DISKs are served on " + config.DefaultListener().String() + ", to your\n" +
			"own user and root. Any other listener, or a block device, needs --allow.\n" +
			"Once the daemon accepts logins it logs the login strings, then \"ready\".\n" +
			"SIGHUP reloads the file. SIGTERM or SIGINT logs the hosts out, flushes the disks and exits.\n" +
			"Example: srptd serve --size 1G disk.img",
		Flags: []cli.Flag{
			configFlag(),
			&cli.StringSliceFlag{Name: "listen", Usage: "take logins on `LISTENER`: ib, rdma://IP:PORT or tcp://IP:PORT"},
			&cli.StringSliceFlag{Name: "allow", Usage: "let `HOST` log in: a port GUID, an IP address, a CIDR or any"},
			&cli.StringFlag{Name: "size", Usage: "create or grow each DISK as a sparse file of `SIZE`, such as 10G"},
			&cli.StringFlag{Name: "format", Usage: "with raw as `FORMAT`, serve every byte even if a DISK looks like a qcow2 or other image"},
			&cli.BoolFlag{Name: "read-only", Usage: "refuse writes"},
		},
		Action: serve,
	}
}

func serveConfig(c *cli.Context) (*config.Config, error) {
	if !c.Args().Present() {
		for _, flag := range []string{"listen", "allow", "size", "format", "read-only"} {
			if c.IsSet(flag) {
				return nil, usageErrorf("--%s goes with a DISK; a configuration file has its own settings", flag)
			}
		}
		loaded, err := config.Load(configFile(c))
		if errors.Is(err, os.ErrNotExist) && !c.IsSet("config") {
			err = fmt.Errorf("%w\nTo serve without one: srptd serve --size 1G disk.img", err)
		}
		return loaded, err
	}
	if c.IsSet("config") {
		return nil, usageErrorf("give either -c FILE or a DISK, not both")
	}
	loaded, err := config.Flags{
		Listen: c.StringSlice("listen"), Allow: c.StringSlice("allow"),
		Size: c.String("size"), Format: c.String("format"), ReadOnly: c.Bool("read-only"), Disks: c.Args().Slice(),
	}.Config()
	if err != nil {
		return nil, usageError{err}
	}
	return loaded, nil
}

func serve(c *cli.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Ignore(syscall.SIGPIPE) // the disks must outlive whatever reads the log
	polling.UseTwoProcessors()
	// The siw of older kernels holds even root to this limit. If it cannot be raised, the error of a registration names it.
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})

	settings, err := serveConfig(c)
	if err != nil {
		return err
	}
	// Writing to a log that nobody reads would block, so even the last error goes through the queue.
	queue := logqueue.New(c.App.ErrWriter)
	defer queue.Close()
	if err := runDaemon(c, settings, queue, hangups); err != nil {
		printError(queue, err)
		return errPrinted
	}
	return nil
}

func runDaemon(c *cli.Context, settings *config.Config, queue *logqueue.Queue, hangups <-chan os.Signal) error {
	running, restoreSignals := signal.NotifyContext(c.Context, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	log := hclog.New(&hclog.LoggerOptions{Name: "srptd", Output: queue, Level: settings.LogLevel, JSONFormat: settings.LogJSON})
	queue.OnDrop(func(count uint64) { log.Error("lines were dropped, since nothing read this log", "lines", count) })
	notify := func(state string) {
		if _, err := systemd.SdNotify(false, state); err != nil {
			log.Warn("could not notify systemd", "error", err)
		}
	}
	d, err := daemon.Start(running, settings, daemon.Options{Logger: log, Version: c.App.Version, Notify: notify, DroppedLogLines: queue.Dropped})
	if errors.Is(err, control.ErrInUse) || errors.Is(err, state.ErrInUse) {
		return fmt.Errorf("%w\nTo run a second daemon, give it its own control_socket and state_dir, or set %s and %s",
			err, config.ControlSocketVariable, config.StateDirVariable)
	}
	if err != nil {
		return err
	}
	if settings.File == "" {
		_, _ = fmt.Fprint(c.App.Writer, attachInstructions(d.Status()))
	}
	log.Info("ready", "version", c.App.Version)
	notify(systemd.SdNotifyReady)

	for running.Err() == nil {
		select {
		case <-hangups:
			_, _ = d.Reload(control.Reload{}) // it logs the result
		case <-running.Done():
		}
	}
	restoreSignals() // a second signal ends the process at once
	log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := d.Shutdown(ctx); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
