// Package input reads the files that people write: bounded in size, and as text whichever of the
// usual encodings their editor or spreadsheet chose.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a mistake on one line of a file.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Errorf returns an *Error.
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Split returns an error's line, or 1 if it has none, and its message.
func Split(err error) (line int, message string) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Line, e.Message
	}
	return 1, err.Error()
}

// Read returns a file of at most limit bytes. Its errors leave naming the file to the caller.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %s", humanize.IBytes(uint64(limit)))
	}
	return data, nil
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Text decodes UTF-8, UTF-16 with its byte order mark, or Windows-1252, and ends every line with \n.
func Text(data []byte) (string, error) {
	if Guessed(data) {
		return decode(data, charmap.Windows1252)
	}
	return decode(data, unicode.UTF8)
}

// Guessed reports whether Text takes data for Windows-1252, which nothing in it can confirm.
func Guessed(data []byte) bool {
	return !utf8.Valid(data) && !bytes.HasPrefix(data, []byte("\xFF\xFE")) && !bytes.HasPrefix(data, []byte("\xFE\xFF"))
}

// TextIn is Text for an encoding that the user has named, such as gbk. A byte order mark overrides it.
func TextIn(data []byte, name string) (string, error) {
	unmarked, err := htmlindex.Get(name)
	if err != nil {
		return "", fmt.Errorf("%.40q is no known encoding: write one such as gbk, big5, shift_jis, euc-kr, windows-1250 or windows-1251", name)
	}
	text, err := decode(data, unmarked)
	if at := strings.IndexRune(text, utf8.RuneError); at >= 0 {
		return "", Errorf(1+strings.Count(text[:at], "\n"), "this line isn't in the encoding %s", name)
	}
	return text, err
}

func decode(data []byte, unmarked encoding.Encoding) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data)
	text := lineEnds.Replace(string(data))
	if err != nil || strings.ContainsRune(text, 0) {
		return "", errors.New("this isn't text in UTF-8, Windows-1252 or UTF-16 with a byte order mark: save it as UTF-8")
	}
	return text, nil
}

// IsASCII reports whether text reads the same whichever of the usual encodings it was taken for.
func IsASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
