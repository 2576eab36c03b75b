package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

func (b *bench) loopback() error {
	image, err := b.newImage("/dev/shm", imageSize)
	if err != nil {
		return err
	}
	_, login, err := b.serveLoopback(fmt.Sprintf(`disk "file" { path = %q }`, image), "file")
	if err != nil {
		return err
	}
	tgt, err := b.tgt(image)
	if err != nil {
		return err
	}
	return b.compare("Loopback, a tmpfs file",
		[]job{{false, 4 << 10, 1}, {false, 4 << 10, 32}, {false, 1 << 20, 8}},
		b.srptdBench("srptd", login, 0), tgt, contender{name: "bare TCP", measure: b.bareTCP})
}

func (b *bench) tgt(image string) (contender, error) {
	const name = "iqn.2000-01.example:bench"
	address, err := freeAddress()
	if err != nil {
		return contender{}, err
	}
	if err := os.Setenv("TGT_IPC_SOCKET", filepath.Join(filepath.Dir(image), "tgt")); err != nil {
		return contender{}, err
	}
	// tgtd ignores SIGTERM while it has targets.
	if err := b.start(exec.Command("tgtd", "--foreground", "--iscsi", "portal="+address), syscall.SIGKILL); err != nil {
		return contender{}, err
	}
	for _, args := range [][]string{
		{"--mode=target", "--op=new", "--targetname=" + name},
		{"--mode=logicalunit", "--op=new", "--lun=1", "--backing-store=" + image},
		{"--mode=target", "--op=bind", "--initiator-address=127.0.0.1"},
	} {
		if err := b.retry(func() error {
			_, err := b.output("tgtadm", append(args, "--lld=iscsi", "--tid=1")...)
			return err
		}); err != nil {
			return contender{}, err
		}
	}
	average := regexp.MustCompile(`iops average (\d+)`)
	return contender{name: "tgt", measure: func(j job) (result, error) {
		seconds := strconv.Itoa(int(math.Ceil(b.duration.Seconds())))
		out, err := b.output("iscsi-perf", "-r", "-m", strconv.Itoa(j.depth), "-b", strconv.Itoa(j.size/512), "-t", seconds,
			"iscsi://"+address+"/"+name+"/1")
		found := average.FindAllSubmatch(out, -1)
		if len(found) == 0 {
			return result{}, errors.Join(fmt.Errorf("iscsi-perf gave no result: %s", out), err)
		}
		iops, err := strconv.ParseFloat(string(found[len(found)-1][1]), 64)
		return result{iops: iops}, err
	}}, nil
}

// bareTCP is the limit for any target: requests and replies of the same sizes, batched, with no store.
func (b *bench) bareTCP(j job) (result, error) {
	const requestSize = 64
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return result{}, err
	}
	defer func() { _ = l.Close() }()
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = exchange(conn, requestSize, j.size, j.depth, time.Hour)
		}
	}()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return result{}, err
	}
	if _, err := conn.Write(make([]byte, j.depth*requestSize)); err != nil {
		return result{}, err
	}
	count, err := exchange(conn, j.size, requestSize, j.depth, b.duration)
	return result{iops: float64(count) / b.duration.Seconds()}, err
}

// exchange sends a message for each one that it receives, and counts them.
func exchange(conn net.Conn, inSize, outSize, depth int, duration time.Duration) (count int, err error) {
	defer func() { _ = conn.Close() }()
	in, out, partial := make([]byte, max(inSize, 256<<10)), make([]byte, depth*outSize), 0
	for deadline := time.Now().Add(duration); time.Now().Before(deadline); {
		n, err := conn.Read(in)
		if err != nil {
			return 0, err
		}
		whole := (partial + n) / inSize
		count, partial = count+whole, (partial+n)%inSize
		if whole > 0 {
			if _, err := conn.Write(out[:whole*outSize]); err != nil {
				return 0, err
			}
		}
	}
	return count, nil
}
