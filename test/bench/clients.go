package main

import (
	"errors"
	"fmt"
	"strconv"
)

// fio measures a device or a file.
func (b *bench) fio(name, path string, flags ...string) contender {
	return contender{name, func(j job) (result, error) {
		pattern := "randread"
		if j.write {
			pattern = "randwrite"
		}
		type direction struct {
			IOPS    float64
			Latency struct{ Percentile map[string]float64 } `json:"lat_ns"`
		}
		var report struct {
			Jobs []struct{ Read, Write direction }
		}
		err := b.decode(&report, "fio", append([]string{
			"--output-format=json", "--name=bench", "--filename=" + path, "--thread", "--ioengine=libaio", "--direct=1", "--invalidate=0",
			"--lat_percentiles=1", "--percentile_list=99", "--disable_slat=1", "--disable_bw_measurement=1",
			"--disk_util=0", "--clocksource=clock_gettime", "--norandommap",
			"--rw=" + pattern, "--bs=" + strconv.Itoa(j.size), "--iodepth=" + strconv.Itoa(j.depth),
			"--time_based", "--ramp_time=200ms", fmt.Sprintf("--runtime=%dms", b.duration.Milliseconds()),
		}, flags...)...)
		if err != nil || len(report.Jobs) != 1 {
			return result{}, errors.Join(errors.New("fio gave no result"), err)
		}
		used := report.Jobs[0].Read
		if j.write {
			used = report.Jobs[0].Write
		}
		return result{iops: used.IOPS, p99: used.Latency.Percentile["99.000000"] / 1000}, nil
	}}
}

type srptdResult struct {
	IOPS          float64               `json:"iops"`
	Latency       struct{ P99 float64 } `json:"latency_us"`
	LoginSeconds  float64               `json:"login_seconds"`
	MinChannelIOs int                   `json:"min_channel_ios"`
	MaxChannelIOs int                   `json:"max_channel_ios"`
}

// srptdLoad runs a job with `srptd bench`.
func (b *bench) srptdLoad(login string, j job, flags ...string) (r srptdResult, err error) {
	args := append([]string{
		"bench", "--json", "--block-size", strconv.Itoa(j.size), "--depth", strconv.Itoa(j.depth), "--duration", b.duration.String(),
		"--write=" + strconv.FormatBool(j.write),
	}, flags...)
	err = b.decode(&r, b.srptd, append(args, login)...)
	return r, err
}

func (b *bench) srptdBench(name, login string, lun int) contender {
	return contender{name, func(j job) (result, error) {
		r, err := b.srptdLoad(login, j, "--lun", strconv.Itoa(lun))
		return result{iops: r.IOPS, p99: r.Latency.P99}, err
	}}
}
