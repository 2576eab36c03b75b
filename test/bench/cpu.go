package main

import (
	"errors"
	"runtime"
	"time"
)

const cpuSamplePeriod = 200 * time.Millisecond

// sampleCPUs tells note, again and again while load runs, how many CPUs were busy.
// It counts the whole machine, since a target in the kernel has no process.
func sampleCPUs(note func(busy float64), load func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- load() }()
	idleBefore, err := idleSeconds()
	for before := time.Now(); err == nil; {
		select {
		case err := <-ended:
			return err
		case <-time.After(cpuSamplePeriod):
		}
		var idle float64
		idle, err = idleSeconds()
		now := time.Now()
		note(float64(runtime.NumCPU()) - (idle-idleBefore)/now.Sub(before).Seconds())
		before, idleBefore = now, idle
	}
	return errors.Join(err, <-ended)
}

// idleSeconds sums the time that all CPUs have had nothing to run.
func idleSeconds() (float64, error) {
	const idleField, ioWaitField, ticksPerSecond = 4, 5, 100
	idle, err := number("/proc/stat", idleField)
	ioWait, ioWaitErr := number("/proc/stat", ioWaitField)
	return (idle + ioWait) / ticksPerSecond, errors.Join(err, ioWaitErr)
}
