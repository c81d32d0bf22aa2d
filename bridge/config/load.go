package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/spell"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/opcua/term"
)

const (
	maxFileSize     = 16 << 20
	maxTagFileSize  = 256 << 20
	maxTagFileLines = 1 << 20 // all the rows that a spreadsheet has
	maxSecretSize   = 1 << 20
	maxTags         = 1_000_000
	maxMistakes     = 100 // that are listed; the rest are counted
)

var defaultPaths = []string{"uabridge.yaml", "/etc/uabridge/uabridge.yaml"}

// Load reads the configuration at path, or for "" the first of ./uabridge.yaml and
// /etc/uabridge/uabridge.yaml that exists. If there is no such file, the error is an fs.ErrNotExist.
func Load(path string) (*Config, error) {
	path, text, err := find(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

func find(path string) (found string, text []byte, err error) {
	paths := defaultPaths
	if path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		text, err := input.Read(path, maxFileSize)
		if err == nil {
			return path, text, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", nil, fmt.Errorf("the configuration %s can't be read: %w", path, err)
		}
	}
	return "", nil, fmt.Errorf("no configuration at %s: %w. Name one with -c FILE, or write one with: uabridge init ENDPOINT",
		strings.Join(paths, " or "), os.ErrNotExist)
}

// Parse reads text as if it were the file at path. Its error has one line for each mistake.
func Parse(path string, text []byte) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	l := &loader{dir: dir, written: map[target]value{}, places: map[string]place{}}
	file := &file{loader: l, name: path, expands: true, groupers: ","}
	root, err := parseYAML(text)
	if err != nil {
		file.failWith(err)
		return nil, l.err(path)
	}
	cfg := readConfig(value{file: file, Node: root})
	if err := l.err(path); err != nil {
		return nil, err
	}
	return cfg, nil
}

func parseYAML(data []byte) (tree.Node, error) {
	if len(data) > maxFileSize {
		return tree.Node{}, fmt.Errorf("the file is larger than %d MiB: move tags to tag_files", maxFileSize>>20)
	}
	text, err := input.Text(data)
	if err != nil {
		return tree.Node{}, err
	}
	return tree.Parse(text)
}

// Nearest returns the known word that word is most likely a slip for, or "" if none is close.
func Nearest(word string, known []string) string { return spell.Nearest(word, known) }

// loader is the state of one Parse. Readers note a mistake here and go on with a zero value.
type loader struct {
	dir      string // where relative paths start
	location string // the file's
	mistakes []mistake
	unlisted int
	tags     int
	written  map[target]value
	places   map[string]place // by location, in lower case
}

type mistake struct {
	at      Position
	message string
}

// file is the configuration itself or a tag file.
type file struct {
	*loader
	name     string
	expands  bool   // ${NAME} is a variable; in a tag file it may be part of a server's node id
	groupers string // the marks that may group a number's thousands
}

func (f *file) failAt(line int, message string) {
	m := mistake{Position{f.name, line}, message}
	switch {
	case slices.Contains(f.mistakes, m): // an alias brings the same mistake again
	case len(f.mistakes) < maxMistakes:
		f.mistakes = append(f.mistakes, m)
	default:
		f.unlisted++
	}
}

func (f *file) failWith(err error) { f.failAt(input.Split(err)) }

// err lists the mistakes by line, those of the file at path first.
func (l *loader) err(path string) error {
	if len(l.mistakes) == 0 {
		return nil
	}
	rank := func(m mistake) string { return strings.TrimPrefix(m.at.File, path) }
	slices.SortStableFunc(l.mistakes, func(a, b mistake) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.at.Line, b.at.Line))
	})
	var lines []string
	for _, m := range l.mistakes {
		lines = append(lines, term.Safe(fmt.Sprintf("%s: %.600s", m.at, m.message)))
	}
	if l.unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more mistakes", l.unlisted))
	}
	return errors.New(strings.Join(lines, "\n"))
}
