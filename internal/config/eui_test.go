package config

import "testing"

func TestEUIs(t *testing.T) {
	const id = "2132333435363738"
	checkSpellings(t, parseEUI, id,
		[]string{id, "0x" + id, "eui." + id, "2" + id, "scsi-2" + id, "21:32:33:34:35:36:37:38"},
		[]string{"", id[2:], id + "00", "3" + id, "naa." + id})
	checkSpellings(t, parseEUI, id+"aabbccdd", []string{"2" + id + "AABBCCDD"}, nil)
}

func TestWWID(t *testing.T) {
	const eui, naa = "3132333435363738", "5000c500a1b2c3d4"
	alone := Disk{EUI: eui}
	filledIn := Disk{EUI: eui, NAA: alone.DefaultNAA(), Serial: "S"}
	for d, want := range map[Disk]string{{}: "", alone: "2" + eui, filledIn: "2" + eui, {NAA: naa}: "3" + naa, {NAA: naa, EUI: eui}: "3" + naa} {
		if got := d.WWID(); got != want {
			t.Errorf("%+v: got %q, want %q", d, got, want)
		}
	}
}

func TestSerialsMayAgreeBesideAnEUI(t *testing.T) {
	mustParse(t, twoDisks(`serial = "0123456789abcdef012345678-1"`, "serial = \"0123456789abcdef012345678-2\"\neui = \"3132333435363738\""))
}
