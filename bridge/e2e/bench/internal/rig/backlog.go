package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/uabridge/uabridge/spool"
	"github.com/uabridge/uabridge/uns"
)

// backlogTime is the timestamp of a step of a prepared backlog.
func backlogTime(n int) time.Time { return time.UnixMilli(1_700_000_000_000 + int64(n)*100) }

// Preload gives uabridge, before its start, a spool that holds so many values of the plant's past.
// A count past what the default spool holds makes it full. Filling takes a second for a million
// values, so the spool is kept in the rig's Dir for later runs.
func (r *Rig) Preload(values int) {
	steps, kept := values/r.Tags, filepath.Join(r.Dir, fmt.Sprintf("backlog-%d-%d", r.Tags, values))
	if _, err := os.Stat(kept); err != nil {
		unfinished := filepath.Join(r.dir, "filling")
		if !r.check(r.fill(unfinished, steps)) || !r.check(os.Rename(unfinished, kept)) {
			return
		}
	}
	for n := range steps {
		r.plant.series.Next(backlogTime(n))
	}
	r.plant.made.Add(int64(steps * r.Tags))
	r.check(copySpool(kept, filepath.Join(r.dir, "data", "spool")))
}

func (r *Rig) fill(dir string, steps int) (err error) {
	s, err := spool.Open(spool.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	topics := make([]spool.TopicID, r.Tags)
	for i, t := range r.plant.tags {
		kind := kinds[i%len(kinds)]
		location, contract, name, _ := uns.SplitTopic(t.Topic)
		topics[i] = s.Register(spool.Topic{
			Location: location, Source: sourceName(0), Contract: contract, Name: name, Node: t.Node, Type: kind.dataType, Unit: kind.unit,
		})
	}
	var commit spool.Commit
	for n := range steps {
		for i, topic := range topics {
			data, err := json.Marshal(value(i, n))
			if err != nil {
				return err
			}
			commit.Entries = append(commit.Entries, spool.Entry{Topic: topic, Time: backlogTime(n).UnixMilli(), Data: data})
		}
		if len(commit.Entries) >= 5000 || n == steps-1 {
			if _, err := s.Append(r.ctx, commit); err != nil {
				return err
			}
			commit.Entries = commit.Entries[:0]
		}
	}
	return nil
}

// copySpool links the tables, which never change, and copies the rest.
func copySpool(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, file fs.DirEntry, err error) error {
		source, target := filepath.Join(from, path), filepath.Join(to, path)
		switch {
		case err != nil:
			return err
		case file.IsDir():
			return os.MkdirAll(target, 0o700)
		case filepath.Ext(path) == ".sst":
			return os.Link(source, target)
		}
		data, err := os.ReadFile(source)
		return errors.Join(err, os.WriteFile(target, data, 0o600))
	})
}
