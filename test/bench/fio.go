package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// runFio measures each path in turn. One process does them all, since starting fio in the lab takes as long as a round.
func (b *bench) runFio(j job, paths []string, flags ...string) ([]result, error) {
	pattern := "randread"
	if j.write {
		pattern = "randwrite"
	}
	args := append([]string{
		"--output-format=json", "--thread", "--ioengine=libaio", "--direct=1", "--invalidate=0", "--norandommap",
		"--lat_percentiles=1", "--percentile_list=99", "--disable_slat=1", "--disable_bw_measurement=1",
		"--disk_util=0", "--clocksource=clock_gettime",
		"--rw=" + pattern, "--bs=" + strconv.Itoa(j.size), "--iodepth=" + strconv.Itoa(j.depth),
		"--time_based", "--ramp_time=200ms", fmt.Sprintf("--runtime=%dms", b.duration.Milliseconds()),
	}, flags...)
	for _, path := range paths {
		args = append(args, "--name=bench", "--stonewall", "--filename="+path)
	}
	type direction struct {
		IOPS    float64
		Latency struct{ Percentile map[string]float64 } `json:"lat_ns"`
	}
	var report struct {
		Jobs []struct{ Read, Write direction }
	}
	if err := b.decode(&report, "fio", args...); err != nil {
		return nil, err
	}
	if len(report.Jobs) != len(paths) {
		return nil, fmt.Errorf("fio gave %d results, not %d", len(report.Jobs), len(paths))
	}
	var results []result
	for _, done := range report.Jobs {
		used := done.Read
		if j.write {
			used = done.Write
		}
		results = append(results, result{iops: used.IOPS, p99: used.Latency.Percentile["99.000000"] / 1000})
	}
	return results, nil
}

// fio measures a local file.
func (b *bench) fio(name, path string, flags ...string) contender {
	return contender{name: name, measure: func(j job) (result, error) {
		results, err := b.runFio(j, []string{path}, flags...)
		if err != nil {
			return result{}, err
		}
		return results[0], nil
	}}
}

// alternateDisks is alternate for block devices. A sample of the CPUs counts for a disk if that alone was in use.
func (b *bench) alternateDisks(j job, contenders []contender, order []int) ([][]result, error) {
	var paths []string
	for _, i := range order {
		paths = append(paths, contenders[i].disk)
	}
	busy, counters := make([][]float64, len(contenders)), make([][]byte, len(contenders))
	note := func(cpus float64) {
		var used []int
		for i, c := range contenders {
			now, _ := os.ReadFile("/sys/block/" + filepath.Base(c.disk) + "/stat") // fio reports a disk that has gone
			if counters[i] != nil && !slices.Equal(now, counters[i]) {
				used = append(used, i)
			}
			counters[i] = now
		}
		if len(used) == 1 {
			busy[used[0]] = append(busy[used[0]], cpus)
		}
	}
	var inOrder []result
	err := sampleCPUs(note, func() (err error) {
		inOrder, err = b.runFio(j, paths)
		return err
	})
	results := make([][]result, len(contenders))
	for turn, r := range inOrder {
		i := order[turn]
		r.setCPU(busy[i])
		results[i] = append(results[i], r)
	}
	return results, err
}
