package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/taglist"
)

// addFile adds the rows of the tag file that v names.
func (l *tagList) addFile(v value) {
	f, list := openTagFile(v)
	if list == nil {
		return
	}
	for _, text := range list.Notes() {
		if note := (Note{Position{f.name, list.Header.Line}, text}); !slices.Contains(l.source.Notes, note) {
			l.source.Notes = append(l.source.Notes, note)
		}
	}
	empty := true
	for row, err := range list.Tags() {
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

func openTagFile(v value) (*file, *taglist.List) {
	name := v.text()
	if name == "" || v.tags > maxTags {
		return nil, nil
	}
	data, err := input.Read(v.absolute(name), maxTagFileSize)
	if err != nil {
		v.fail("%s can't be read: %v", v.absolute(name), err)
		return nil, nil
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(v.name), name)
	}
	f := &file{loader: v.loader, name: name}
	text, err := input.Text(data)
	if err != nil {
		f.failAt(1, fmt.Sprintf("%v. A workbook converts with: uabridge import FILE", err))
		return nil, nil
	}
	if strings.Count(text, "\n") > maxTagFileLines {
		f.failAt(maxTagFileLines+1, fmt.Sprintf("a tag file has at most %d lines, and one bridge takes at most %d tags: "+
			"share the sources among several", maxTagFileLines, maxTags))
		return nil, nil
	}
	list, err := taglist.Find(text)
	if err != nil {
		f.failWith(err)
		return nil, nil
	}
	f.groupers = list.Groupers()
	return f, list
}
