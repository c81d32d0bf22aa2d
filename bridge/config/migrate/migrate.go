// Package migrate turns another tool's tag list into a tag file, and its configuration into ours.
//
// Every row and setting is either carried over or named in a Note. No secret is copied, to the
// result or to a Note: a Note names a setting, never its value.
package migrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
	"github.com/uabridge/uabridge/bridge/naming"
	"github.com/uabridge/uabridge/opcua"
)

const (
	maxSize         = 256 << 20 // of a list, also once a workbook is unpacked
	maxSettingsSize = 32 << 20
)

// The formats that options are for.
const (
	kepware   = "Kepware"
	tiaPortal = "TIA Portal"
)

// ErrNeedDevice means that the file is Kepware's, which doesn't say whose tags it lists.
var ErrNeedDevice = errors.New("a Kepware export doesn't name its channel and device, which its node ids start with")

// Options supply what a file doesn't say.
type Options struct {
	Device   string       // Kepware's CHANNEL.DEVICE
	Encoding string       // of a text file; by default UTF-8, or else Windows-1252
	Names    naming.Style // how a name is rewritten that a topic can't hold
	Location string
	Brokers  []string
	// Variables, if set, lists a live server's nodes. TIA Portal's tags are then looked up among
	// them by browse name, and not given an S7-1500's node ids.
	Variables func() ([]opcua.Node, error)
}

// Note tells of something that wasn't carried over as it was, or that is left to do.
type Note struct {
	Line    int // 0 if unknown
	Message string
	LeftOut bool // tags are missing from the result
}

// Result is a converted file.
type Result struct {
	Format string // the tool's name
	Tags   int
	Notes  []Note

	options  Options
	list     *tagSet   // of a tag list
	sources  []*source // of a configuration
	sourceOf map[connection]*source
	escaped  []string // what became of each name that wasn't valid
	numbered int      // names such as i1001
	guessed  bool     // the file's encoding was
	doubtful Note     // the first text that a wrong guess would have garbled
}

// File converts the file at path. It tells the format from the content.
func File(path string, o Options) (*Result, error) {
	data, err := input.Read(path, maxSize)
	if err != nil {
		return nil, fmt.Errorf("%s can't be read: %w", path, err)
	}
	r := &Result{options: o, sourceOf: map[connection]*source{}}
	if err := r.read(data); err != nil {
		if e, ok := errors.AsType[*input.Error](err); ok {
			return nil, fmt.Errorf("%s:%d: %s", path, e.Line, e.Message)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r.noteEscaped()
	r.noteGuess()
	r.finishSources()
	slices.SortStableFunc(r.Notes, func(a, b Note) int { return cmp.Compare(uint(a.Line-1), uint(b.Line-1)) })
	return r, nil
}

// IsConfiguration reports whether Write writes a configuration, and not a tag file.
func (r *Result) IsConfiguration() bool { return r.list == nil }

// Write writes the tag file or the configuration.
func (r *Result) Write(w io.Writer) error {
	if r.IsConfiguration() {
		return r.writeConfiguration(w)
	}
	return tagfile.Write(w, r.list.rows)
}

// documents are the formats that aren't tables, and how each is told.
var documents = []struct {
	format string
	mark   *regexp.Regexp
	limit  int
	read   func(*Result, string) error
}{
	{kepware, regexp.MustCompile(`"common\.ALLTYPES_NAME"\s*:`), maxSize, (*Result).readKepwareProject},
	{tiaPortal, regexp.MustCompile(`(?s)^\s*<(.*<)?(Tagtable|SW\.Tags\.PlcTagTable|SW\.Blocks\.\w+DB)\b`), maxSettingsSize, (*Result).readTIADocument},
	{"Telegraf", regexp.MustCompile(`(?m)^\s*\[\[\s*"?inputs"?\s*\.\s*"?opcua`), maxSettingsSize, (*Result).readTelegraf},
	{"OPC Publisher", regexp.MustCompile(`(?i)"EndpointUrl"\s*:`), maxSettingsSize, (*Result).readPublisher},
	{"benthos-umh", regexp.MustCompile(`(?m)(^|[\s{"'])opcua["']?\s*:(\s|\{|$)`), maxSettingsSize, (*Result).readBenthos},
}

func (r *Result) read(data []byte) error {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return r.readWorkbook(data)
	}
	text, err := r.decode(data)
	if err != nil {
		return err
	}
	if found, err := r.readList(text); found {
		return err
	}
	for _, d := range documents {
		if !d.mark.MatchString(text) {
			continue
		}
		if len(text) > d.limit {
			return fmt.Errorf("such a file from %s may have up to %d MiB: split it", d.format, d.limit>>20)
		}
		r.Format = d.format
		return d.read(r, text)
	}
	return errors.New("this is none of the formats that can be imported: " + listFormats + "; Kepware's project as JSON; " +
		"TIA Portal's tag table or data block as XML; Telegraf's configuration with inputs.opcua or inputs.opcua_listener; " +
		"benthos-umh's with an opcua input; OPC Publisher's with EndpointUrl")
}

func (r *Result) decode(data []byte) (string, error) {
	if r.options.Encoding != "" {
		return input.TextIn(data, r.options.Encoding)
	}
	r.guessed = input.Guessed(data)
	text, err := input.Text(data)
	if err != nil {
		return "", fmt.Errorf("%w. A workbook must be an .xlsx without a password", err)
	}
	return text, nil
}

// noteGuess shows a text from the result, never one from the file, which might be a password.
func (r *Result) noteGuess() {
	if !r.guessed {
		return
	}
	example := "Its node ids and names are the same in any encoding. If other text is garbled"
	if r.doubtful.Message != "" {
		example = fmt.Sprintf("That gives %.80s. If this is garbled", r.doubtful.Message)
	}
	r.note(r.doubtful.Line, "the file isn't UTF-8, so it was read as Windows-1252. %s, add --encoding with the right one, "+
		"such as gbk, shift_jis or windows-1251", example)
}

func (r *Result) note(line int, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Line: line, Message: fmt.Sprintf(format, args...)})
}

func (r *Result) leaveOut(line int, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Line: line, Message: "left out: " + fmt.Sprintf(format, args...), LeftOut: true})
}
