package edit

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

var encodingByMark = map[string]encoding.Encoding{
	"\xef\xbb\xbf": unicode.UTF8BOM,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// encodeLike undoes config.Text: text gets the encoding of original, and the end of its first line.
func encodeLike(original, text []byte) ([]byte, error) {
	stored := encoding.Nop
	for mark, e := range encodingByMark {
		if bytes.HasPrefix(original, []byte(mark)) {
			stored = e
		}
	}
	decoded, err := stored.NewDecoder().Bytes(original)
	if err != nil {
		return nil, err
	}
	if end := lineEnd.Find(decoded); end != nil {
		text = bytes.ReplaceAll(text, []byte("\n"), end)
	}
	return stored.NewEncoder().Bytes(text)
}
