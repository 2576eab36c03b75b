package store

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// sysfs is the path of a folder there, with its last slash. What the folder lacks reads as empty.
type sysfs string

// queueOf returns the folder of a block device's limits.
func queueOf(device uint64) sysfs {
	folder := fmt.Sprintf("/sys/dev/block/%d:%d/", unix.Major(device), unix.Minor(device))
	if _, err := os.Stat(folder + "partition"); err == nil {
		folder += "../"
	}
	return sysfs(folder + "queue/")
}

func (s sysfs) text(name string) string {
	text, _ := os.ReadFile(string(s) + name)
	return strings.TrimSpace(string(text))
}

func (s sysfs) number(name string) int {
	n, _ := strconv.Atoi(s.text(name))
	return n
}
