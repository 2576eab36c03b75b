//go:build lab

package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/srptd/srptd/dm"
	"github.com/srptd/srptd/mad"
)

// dmTargets configures targets with the given numbers, which all serve one memory disk to everyone.
func dmTargets(numbers ...int) string {
	config := "disk \"disk\" {\n type = \"memory\"\n size = \"4MiB\"\n}\n"
	for _, n := range numbers {
		config += fmt.Sprintf(`target "t%[1]d" {
  ioc_guid    = %[2]q
  id_ext      = %[3]q
  description = "shelf %[1]d"
  initiator "everyone" {
    any  = true
    luns = { 0 = "disk" }
  }
}
`, n, dmGUID(n), dmIDExt(n))
	}
	return config
}

func dmGUID(n int) string  { return fmt.Sprintf("00005eef1000a%03x", n) }
func dmIDExt(n int) string { return fmt.Sprintf("0123456789abc%03x", n) }

func dmLoginString(t *testing.T, n int) string {
	return fmt.Sprintf("id_ext=%s,ioc_guid=%s,dgid=%s,pkey=ffff,service_id=00000000013f15b3", dmIDExt(n), dmGUID(n), portGID(t, "ib0"))
}

func portNumber(t *testing.T, device, name string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(readFile(t, "/sys/class/infiniband/"+device+"/ports/1/"+name), 0, 32)
	check(t, err)
	return n
}

func claimsDM(t *testing.T, device string) bool {
	t.Helper()
	return portNumber(t, device, "cap_mask")&(1<<19) != 0
}

func ibsrpdm(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "ibsrpdm", append(args, "-d", "/dev/infiniband/umad1")...)
}

// stockLoginStrings waits, because the subnet manager learns of a capability a moment after it changes.
func stockLoginStrings(t *testing.T, count int) (lines []string) {
	t.Helper()
	waitFor(t, fmt.Sprintf("ibsrpdm to list %d targets", count), func() bool {
		lines = strings.Fields(ibsrpdm(t, "-c"))
		return len(lines) == count
	})
	slices.Sort(lines)
	return lines
}

func TestIBStockToolsFindTargets(t *testing.T) {
	loadDMModule(t)
	d := startDaemon(t, listenBlock()+dmTargets(1, 2, 3))
	stockLoginStrings(t, 3)
	changeID := regexp.MustCompile(`change ID: +[0-9a-f]{4}`)
	expectListing := func(t *testing.T, targetBySlot ...int) string {
		t.Helper()
		got := ibsrpdm(t)
		want := fmt.Sprintf("IO Unit Info: port LID: %04x port GID: %s %s max controllers: 0x10",
			portNumber(t, "ib0", "lid"), portGID(t, "ib0"), changeID.FindString(got))
		for i, n := range targetBySlot {
			if n != 0 {
				want += fmt.Sprintf(" controller[ %d] GUID: %s vendor ID: 00005e device ID: 000000 IO class : 0100"+
					" Maximum size of Send Messages in bytes: 10240 ID: shelf %d service entries: 1"+
					" service[ 0]: 00000000013f15b3 / SRP.T10:%s", i+1, dmGUID(n), n, dmIDExt(n))
			}
		}
		if !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Fatalf("ibsrpdm printed\n%s\nwant\n%s", got, want)
		}
		return changeID.FindString(got)
	}

	t.Run("ibsrpdm, across reloads", func(t *testing.T) {
		first := expectListing(t, 1, 2, 3)
		_, err := d.reload(listenBlock() + dmTargets(3, 2, 1))
		check(t, err)
		if again := expectListing(t, 1, 2, 3); again != first {
			t.Errorf("%s became %s, though nothing changed", first, again)
		}
		_, err = d.reload(listenBlock() + dmTargets(3, 1))
		check(t, err)
		if expectListing(t, 1, 0, 3) == first {
			t.Errorf("%s stayed, though a target left", first)
		}
	})

	t.Run("bad requests", func(t *testing.T) {
		conn, err := mad.Open("ib1", 1, dm.Class())
		check(t, err)
		client := mad.NewClient(conn, mad.ClientOptions{Timeout: patience / 3})
		defer func() { check(t, client.Close()) }()
		to := mad.Address{LID: uint16(portNumber(t, "ib0", "lid")), QP: 1}
		for want, request := range map[mad.Status]mad.Header{
			0x0008: {Method: 0x12, Attribute: 0x10},
			0x000c: {Method: mad.Set, Attribute: 0x10},
			0x001c: {Method: mad.Get, Attribute: 0x11, Modifier: 256},
			0x0100: {Method: mad.Get, Attribute: 0x11, Modifier: 255},
		} {
			request.Class = dm.Class()
			if _, err := client.Do(t.Context(), to, request, nil); !errors.Is(err, want) {
				t.Errorf("%+v: got %v, want %v", request, err, want)
			}
		}
	})

	t.Run("srp_daemon", func(t *testing.T) {
		adoptSessions(t)
		run(t, "srp_daemon", "-e", "-o", "-i", "ib1", "-p", "1")
		var got []string
		for _, s := range sessions(t) {
			got = append(got, readFile(t, s.hostFile("ioc_guid")))
			s.disk(0)
		}
		slices.Sort(got)
		if want := []string{"0x" + dmGUID(1), "0x" + dmGUID(3)}; !slices.Equal(got, want) {
			t.Errorf("logged in to %v, want %v", got, want)
		}
	})

	t.Run("kill -9", func(t *testing.T) {
		if !claimsDM(t, "ib0") || claimsDM(t, "ib1") {
			t.Fatal("ib0 alone should claim device management")
		}
		d.kill()
		waitFor(t, "ib0 to stop claiming device management", func() bool { return !claimsDM(t, "ib0") })
	})
}

func TestAloneIBDeviceManagement(t *testing.T) {
	t.Run("LIO", testBesideLIO)
	t.Run("module", testDMModule)
}

func testBesideLIO(t *testing.T) {
	loadDMModule(t)
	startLIO(t, newImage(t, 4<<20))
	stock := stockLoginStrings(t, 2) // it answers on both ports
	expectDiscovered(t, stock)
	var found struct {
		Units []struct {
			Node        string
			Controllers []struct {
				VendorID string `json:"vendor_id"`
			}
		}
	}
	check(t, json.Unmarshal([]byte(run(t, "srptd", "discover", "--json", "-d", "ib1", "--gid", portGID(t, "ib0"))), &found))
	if got := fmt.Sprint(found); got != "{[{softib ib0 [{00005e}]}]}" {
		t.Errorf("found %s", got)
	}

	t.Run("owns the class", func(t *testing.T) {
		d := startDaemon(t, listenBlock()+dmTargets(1))
		d.waitForOutput("modprobe -r ib_srpt")
		logIn(t, dmLoginString(t, 1)).disk(0)
		if !claimsDM(t, "ib0") {
			t.Error("LIO lost its capability bit")
		}
		stopLIO(t)
		_, err := d.reload(listenBlock() + dmTargets(1))
		check(t, err)
		if got := stockLoginStrings(t, 1); got[0] != dmLoginString(t, 1) {
			t.Errorf("once LIO had gone, ibsrpdm printed %s", got[0])
		}
	})
}
