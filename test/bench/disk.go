package main

import "fmt"

// disk compares direct I/O through srptd with local I/O, on the same files under folder.
func (b *bench) disk(folder string) error {
	plain, err := b.newImage(folder, 4*imageSize)
	if err != nil {
		return err
	}
	durable, err := b.newImage(folder, imageSize)
	if err != nil {
		return err
	}
	_, login, err := b.serveLoopback(fmt.Sprintf(`disk "plain" {
			path   = %q
			direct = true
		}
		disk "durable" {
			path        = %q
			direct      = true
			write_cache = false
		}
		disk "null" {
			type = "null"
			size = "1GiB"
		}`, plain, durable), "plain", "durable", "null")
	if err != nil {
		return err
	}
	read, write := job{false, 4 << 10, 32}, job{true, 4 << 10, 32}
	if err := b.compare("Loopback, a file with `direct = true`", []job{read, write},
		b.srptdBench("srptd", login, 0), b.fio("local fio", plain), b.srptdBench("a `null` disk", login, 2)); err != nil {
		return err
	}
	return b.compare("Loopback, a file with `direct = true` and `write_cache = false`", []job{write},
		b.srptdBench("srptd", login, 1), b.fio("local fio, `--sync=dsync`", durable, "--sync=dsync"))
}
