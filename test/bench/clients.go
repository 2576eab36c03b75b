package main

import "strconv"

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
	return contender{name: name, measure: func(j job) (result, error) {
		r, err := b.srptdLoad(login, j, "--lun", strconv.Itoa(lun))
		return result{iops: r.IOPS, p99: r.Latency.P99}, err
	}}
}
