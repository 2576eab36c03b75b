package config

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/srptd/srptd/internal/ibport"
)

const (
	maxProblems   = 200 // a file with more is no configuration at all
	maxNameLength = 255
	maxSocketPath = 107 // the kernel's limit
	maxChannels   = 1 << 20
)

type decoder struct {
	file   string // as the user named it
	source []byte
	config *Config
	errors Problems
}

func (d *decoder) errorf(line int, format string, args ...any) {
	if !d.full() {
		d.errors = append(d.errors, Problem{d.file, line, fmt.Sprintf(format, args...)})
	}
}

func (d *decoder) full() bool { return len(d.errors) >= maxProblems }

func (d *decoder) warnf(line int, format string, args ...any) {
	d.config.Warnings = append(d.config.Warnings, Problem{d.file, line, fmt.Sprintf(format, args...)})
}

func (d *decoder) result() (*Config, error) {
	if d.full() {
		return nil, append(d.errors.inLineOrder(), Problem{d.file, 0, fmt.Sprintf("stopped after %d errors", maxProblems)})
	}
	if len(d.errors) > 0 {
		return nil, d.errors.inLineOrder()
	}
	d.config.Warnings = d.config.Warnings.inLineOrder()
	return d.config, nil
}

func decode(source []byte, file, absoluteFile string) *decoder {
	d := &decoder{file: file, config: Defaults()}
	c := d.config
	c.File = absoluteFile
	body, whole := d.parse(source)
	top := d.section("the file", 0, body)
	if !whole || top.has("control_socket") {
		c.ControlSocket = ""
	}
	quotedValue(d.parseSocket).read(top, "control_socket", &c.ControlSocket)
	if !whole {
		return d
	}
	quotedValue(d.parsePath).read(top, "state_dir", &c.StateDir)
	quotedValue(parseAddress).read(top, "metrics", &c.Metrics)
	d.log(top.single("log"))
	d.limits(top.single("limits"))
	d.listeners(top)
	d.disks(top)
	d.targets(top)
	top.finish()
	return d
}

func (d *decoder) parsePath(text string) (string, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("the path is empty")
	case strings.TrimSpace(text) != text || strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%q has a control character, or a space at one end", text)
	case strings.HasPrefix(text, "~"):
		return "", fmt.Errorf("~ is not expanded in %q: write the whole path", text)
	case filepath.IsAbs(text):
		return filepath.Clean(text), nil
	}
	return filepath.Join(filepath.Dir(d.config.File), text), nil
}

func (d *decoder) parseSocket(text string) (string, error) {
	path, err := d.parsePath(text)
	if len(path) > maxSocketPath {
		return "", fmt.Errorf("%s is longer than a socket's path may be, %d bytes", path, maxSocketPath)
	}
	return path, err
}

func parseLogLevel(text string) (hclog.Level, error) {
	name, err := oneOf("trace", "debug", "info", "warn", "error")(text)
	return hclog.LevelFromString(name), err
}

func (d *decoder) log(s *section) {
	var format string
	quotedValue(parseLogLevel).read(s, "level", &d.config.LogLevel)
	quotedValue(oneOf("text", "json")).read(s, "format", &format)
	d.config.LogJSON = format == "json"
	s.finish()
}

func (d *decoder) limits(s *section) {
	l := &d.config.Limits
	channels := bareOrQuoted(integerFrom(1, maxChannels))
	channels.read(s, "channels", &l.Channels)
	channels.read(s, "channels_per_host", &l.ChannelsPerHost)
	bareOrQuoted(ParseSize).read(s, "buffer_memory", &l.BufferBytes)
	bareOrQuoted(ParseSize).read(s, "buffer_memory_per_host", &l.BufferBytesPerHost)
	s.finish()
}

func (d *decoder) listeners(top *section) {
	kinds, sections := top.named("listen")
	var lines []int
	for i, s := range sections {
		kind, err := oneOf(IB, RDMA, TCP)(kinds[i])
		if err != nil {
			d.errorf(s.line, "listen: %v", err)
			continue
		}
		l, ok := d.listener(s, kind)
		if !ok {
			continue
		}
		if other := slices.IndexFunc(d.config.Listeners, l.Overlaps); other >= 0 {
			d.errorf(s.line, "%s uses the same port as the one on line %d", s.title, lines[other])
			continue
		}
		if l.Kind == TCP && AddressesOverlap(l.Address, d.config.Metrics) {
			d.errorf(s.line, "%s uses the same port as metrics on line %d", s.title, top.lineOf("metrics"))
		}
		d.config.Listeners, lines = append(d.config.Listeners, l), append(lines, s.line)
	}
	if len(sections) == 0 {
		d.warnf(0, "there is no listen block, so no host can log in")
	}
}

func (d *decoder) listener(s *section, kind string) (l Listener, ok bool) {
	defer s.finish()
	l.Kind = kind
	switch kind {
	case IB:
		port := defaultPort
		ok = bareOrQuoted(integerFrom(1, 65535)).read(s, "service_port", &port) || !s.has("service_port")
		l.ServicePort = uint16(port)
		l.Devices = readList(s, "devices", quotedValue(parseDevice), "no port would be served; leave it out to serve all")
		slices.Sort(l.Devices)
		return l, ok
	case RDMA:
		l.Address = netip.AddrPortFrom(netip.IPv6Unspecified(), defaultPort)
	case TCP:
		l.Address = DefaultListener().Address
	}
	ok = quotedValue(parseAddress).read(s, "address", &l.Address) || !s.has("address")
	return l, ok
}

func parseDevice(text string) (string, error) {
	text = strings.TrimSpace(text)
	_, err := ibport.ParseSelector(text)
	return text, err
}

// checkName reports a block whose name is unusable or taken.
func (s *section) checkName(name string, taken firstLines[string]) {
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		s.errorf(s.line, "%s: a name has from 1 to %d bytes, all of them visible", s.title, maxNameLength)
	}
	if first := taken.repeats(name, s.line); first != 0 {
		s.errorf(s.line, "%s is already defined on line %d", s.title, first)
	}
}
