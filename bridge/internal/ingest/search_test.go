package ingest

import (
	"testing"

	"github.com/rs/zerolog"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/spool"
)

func TestASearchTakesOtherSpellings(t *testing.T) {
	topic := spool.Topic{Location: "acme.line1", Source: "line1", Contract: "_raw", Name: "tank.Oelstand"}
	for text, want := range map[string]bool{
		"Ölstand": true, "tank.ölstand": true, "ns=1;i=5007": true, "ns=1;i=5008": false, "ns=1;i=007": false, "tank oven": false, "tank?": false,
	} {
		if got := parseSearch(text).finds(topic, topic.Name, "nsu=urn:plant;i=5007"); got != want {
			t.Errorf("%q finds it: %v", text, got)
		}
	}
}

func TestTheCountOfNotGoodIsWhatTheFilterFinds(t *testing.T) {
	sp, err := spool.Open(spool.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer sp.Close()
	in := New("line1", sp, Settings{}, nil, zerolog.Nop())
	fields := map[string]*series{"x": {name: "s.x", quality: "Bad"}, "y": {name: "s.y", quality: "Uncertain"}, "z": {name: "s.z", quality: good}}
	in.held, in.wanted = map[string]string{"_raw.held": "in doubt"}, []*tag{
		{key: "_raw.fine", series: series{name: "fine", quality: good}},
		{key: "_raw.held", series: series{name: "held", quality: good}},
		{key: "_raw.s", series: series{name: "s", quality: good}, leaves: &leaves{byName: fields}},
	}
	var source status.Source
	var page status.TagPage
	in.Describe(&source)
	in.Tags(status.TagQuery{Bad: true}, &page)
	if source.NotGood != 3 || page.Total != 3 {
		t.Errorf("%d are counted and %d found, want 3", source.NotGood, page.Total)
	}
}
