package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/taglist"
	"github.com/uabridge/uabridge/bridge/config/internal/tree"
)

// addFile adds the rows of the tag file that v names.
func (l *tagList) addFile(v value) {
	f, list, guessed := openTagFile(v)
	if list == nil {
		return
	}
	for _, text := range list.Notes() {
		l.note(Position{f.name, list.Header.Line}, text)
	}
	empty := true
	for row, err := range list.Tags() {
		if at := slices.IndexFunc(row.Items, func(cell tree.Node) bool { return guessed && !input.IsASCII(cell.Text) }); at >= 0 {
			guessed = false
			l.note(Position{f.name, row.Line}, fmt.Sprintf("the file isn't UTF-8, so it is read as Windows-1252, which gives %.80s. "+
				"Save it as CSV UTF-8, or convert it with: uabridge import FILE --encoding NAME", row.Items[at].Text))
		}
		if empty = false; err != nil {
			f.failWith(err)
		} else if !l.add(section{value: value{f, row}, what: tagShape.what}) {
			return
		}
	}
	if empty {
		f.failAt(list.Header.Line, "no tag follows the header: add some, or take the file out of tag_files")
	}
}

// note tells of a file once, however many machines share it.
func (l *tagList) note(at Position, text string) {
	if note := (Note{at, text}); !slices.Contains(l.source.Notes, note) {
		l.source.Notes = append(l.source.Notes, note)
	}
}

// openTagFile also reports whether the file's encoding was guessed.
func openTagFile(v value) (*file, *taglist.List, bool) {
	name := v.text()
	if name == "" || v.tags > maxTags {
		return nil, nil, false
	}
	data, err := input.Read(v.absolute(name), maxTagFileSize)
	if err != nil {
		v.fail("%s can't be read: %v", v.absolute(name), err)
		return nil, nil, false
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(v.name), name)
	}
	f := &file{loader: v.loader, name: name}
	text, err := input.Text(data)
	if err != nil {
		f.failAt(1, fmt.Sprintf("%v. A workbook converts with: uabridge import FILE", err))
		return nil, nil, false
	}
	if strings.Count(text, "\n") > maxTagFileLines {
		f.failAt(maxTagFileLines+1, fmt.Sprintf("a tag file has at most %d lines, and one bridge takes at most %d tags: "+
			"share the sources among several", maxTagFileLines, maxTags))
		return nil, nil, false
	}
	list, err := taglist.Find(text)
	if err != nil {
		f.failWith(err)
		return nil, nil, false
	}
	f.groupers = list.Groupers()
	return f, list, input.Guessed(data)
}
