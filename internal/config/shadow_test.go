package config

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func someOf[T any](random *rand.Rand, values ...T) (some []T) {
	for range random.IntN(3) {
		some = append(some, values[random.IntN(len(values))])
	}
	return some
}

func TestIndexFindsWhatComparingEachPairDoes(t *testing.T) {
	random, prefix := rand.New(rand.NewPCG(1, 2)), netip.MustParsePrefix
	found := map[bool]int{}
	for range 500 {
		var earlier earlierBlocks
		for range 10 {
			i := Initiator{
				GUIDs:     someOf[uint64](random, 1, 2, 3),
				Addresses: someOf(random, prefix("0.0.0.0/0"), prefix("10.0.0.0/8"), prefix("10.0.0.1/32"), prefix("11.0.0.1/32"), prefix("::/0"), prefix("::1/128")),
				PortIDs:   someOf(random, PortID{GUID: 1}, PortID{Ext: 1, GUID: 1}, PortID{GUID: 1, AnyExt: true}, PortID{GUID: 2}),
			}
			want := slices.IndexFunc(earlier.blocks, func(e Initiator) bool { return e.includes(i) })
			got, ok := earlier.firstIncluding(i)
			if ok != (want >= 0) || ok && got != want {
				t.Fatalf("%+v after %+v: got %d, %v; want %d", i, earlier.blocks, got, ok, want)
			}
			found[ok]++
			earlier.add(i)
		}
	}
	if found[true] < 100 || found[false] < 100 {
		t.Errorf("the cases are one-sided: %v", found)
	}
}

func TestShadowingGrowsLinearly(t *testing.T) {
	const blocks = 10_000
	subnet := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	address := func(n int) []netip.Prefix {
		return []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}), 32)}
	}
	for name, block := range map[string]func(n int) Initiator{
		"GUIDs":                  func(n int) Initiator { return Initiator{GUIDs: []uint64{uint64(n)}} },
		"addresses":              func(n int) Initiator { return Initiator{Addresses: address(n)} },
		"port IDs in one subnet": func(n int) Initiator { return Initiator{Addresses: subnet, PortIDs: []PortID{{GUID: uint64(n)}}} },
		"extensions of one port": func(n int) Initiator {
			return Initiator{GUIDs: []uint64{1}, PortIDs: []PortID{{Ext: uint64(n), GUID: 1}}}
		},
	} {
		var earlier earlierBlocks
		for n := range blocks {
			if _, shadowed := earlier.shadowing(block(n)); shadowed {
				t.Fatalf("%s: block %d is shadowed", name, n)
			}
			earlier.add(block(n))
		}
		if earlier.comparisons > blocks {
			t.Errorf("%s: %d comparisons for %d blocks", name, earlier.comparisons, blocks)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, blocks := range []int{1000, 10_000} {
		var source strings.Builder
		source.WriteString("listen \"ib\" {}\ndisk \"a\" { path = \"/a\" }\ntarget \"t\" {\n")
		for n := range blocks {
			fmt.Fprintf(&source, "initiator \"h%d\" {\nguids = [\"%016x\"]\nluns = { 0 = \"a\" }\n}\n", n, n+1)
		}
		source.WriteString("}\n")
		b.Run(fmt.Sprint(blocks), func(b *testing.B) {
			for b.Loop() {
				if _, err := parse(source.String()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
