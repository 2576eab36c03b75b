package main

import (
	"errors"
	"runtime"
	"time"
)

const cpuSamplePeriod = 200 * time.Millisecond

// busyCPUs returns how many of the machine's CPUs were busy while load ran. It counts the whole machine, since a target
// in the kernel has no process. The median of its samples leaves out the start and the end of the load's program.
func busyCPUs(load func() error) (float64, error) {
	ended := make(chan error, 1)
	go func() { ended <- load() }()
	var samples []float64
	idleBefore, err := idleSeconds()
	for before := time.Now(); err == nil; {
		select {
		case err := <-ended:
			if err == nil && len(samples) == 0 {
				err = errors.New("the measurement was too short to sample the CPUs")
			}
			if err != nil {
				return 0, err
			}
			return median(samples), nil
		case <-time.After(cpuSamplePeriod):
		}
		var idle float64
		idle, err = idleSeconds()
		now := time.Now()
		samples = append(samples, float64(runtime.NumCPU())-(idle-idleBefore)/now.Sub(before).Seconds())
		before, idleBefore = now, idle
	}
	return 0, errors.Join(err, <-ended)
}

// idleSeconds sums the time that all CPUs have had nothing to run.
func idleSeconds() (float64, error) {
	const idleField, ioWaitField, ticksPerSecond = 4, 5, 100
	idle, err := number("/proc/stat", idleField)
	ioWait, ioWaitErr := number("/proc/stat", ioWaitField)
	return (idle + ioWait) / ticksPerSecond, errors.Join(err, ioWaitErr)
}
