package daemon

// warnOfContents says where hosts may not find on a store what its owner expects.
func (p *diskPlan) warnOfContents(tx *transaction) {
	c := p.config
	if p.found.Format != "" {
		tx.warnf("disk %q: %s starts with a %s header, but hosts get its raw bytes; unless a host wrote that, convert it with `qemu-img convert -O raw`",
			c.Name, c.Path, p.found.Format)
	}
	if p.found.Sector > c.BlockSize && !c.BlockSizeGiven {
		tx.warnf("disk %q: %s has %d-byte sectors but is served in blocks of %d, so hosts will not find a partition table that was written to it directly; "+
			"set block_size = 4096 for that, or block_size = %[4]d if hosts already use it like this",
			c.Name, c.Path, p.found.Sector, c.BlockSize)
	}
}
