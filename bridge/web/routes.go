package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/uabridge/uabridge/bridge/status"
	"github.com/uabridge/uabridge/bridge/verdict"
)

const (
	defaultTags = 100
	maxTags     = 1000
	maxSearch   = 4096 // bytes; the longest node id that OPC UA allows
)

func routes(o Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /page/{file}", serveFile)
	mux.HandleFunc("GET /api/status", o.serveStatus)
	mux.HandleFunc("GET /api/tags", o.serveTags)
	mux.HandleFunc("GET /api/day", o.serveDay)
	mux.HandleFunc("GET /healthz", o.serveHealth)
	mux.Handle("GET /metrics", metricsHandler(o.Bridge))
	mux.HandleFunc("GET /api/demo", o.serveDemo)
	if o.Demo != nil {
		mux.HandleFunc("POST /api/demo/{action}", o.servePress)
	}
	return mux
}

func (o Options) serveStatus(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, verdict.Of(o.Bridge.Status()))
}

func (o Options) serveDay(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, o.Bridge.Day())
}

func (o Options) serveTags(w http.ResponseWriter, r *http.Request) {
	query, err := parseTagQuery(r.URL.RawQuery)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	page := o.Bridge.Tags(query)
	if page.Tags == nil {
		page.Tags = []status.Tag{}
	}
	writeJSON(w, http.StatusOK, page)
}

func parseTagQuery(raw string) (q status.TagQuery, err error) {
	// Node ids are full of semicolons, and URL.Query would drop such a search in silence.
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, fmt.Errorf("%w: percent-encode the search, with %%3B for a semicolon", err)
	}
	if q.Search = values.Get("search"); len(q.Search) > maxSearch {
		return q, fmt.Errorf("search is longer than %d bytes: give a part of a name or a node id", maxSearch)
	}
	if q.Bad, err = flag(values, "bad"); err != nil {
		return q, err
	}
	if q.Offset, err = strconv.Atoi(cmp.Or(values.Get("offset"), "0")); err != nil || q.Offset < 0 || q.Offset > 1e9 {
		return q, fmt.Errorf("offset must be a whole number from 0 to %d", int(1e9))
	}
	if q.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(defaultTags))); err != nil ||
		q.Limit < 1 || q.Limit > maxTags {
		return q, fmt.Errorf("limit must be from 1 to %d: page on with offset", maxTags)
	}
	return q, nil
}

// flag reads a parameter that may stand without a value.
func flag(values url.Values, name string) (bool, error) {
	if !values.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(cmp.Or(values.Get(name), "true"))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false, or stand alone", name)
	}
	return on, nil
}

// health is the body of /healthz.
type health struct {
	Collecting       bool    `json:"collecting"`
	Delivering       bool    `json:"delivering"`
	Backlog          int64   `json:"backlog"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
	Problem          string  `json:"problem"`
}

func (o Options) serveHealth(w http.ResponseWriter, r *http.Request) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	strict, flagErr := flag(values, "delivering")
	delete(values, "delivering")
	// A probe with a typing mistake must not pass for ever as the weaker check.
	if err != nil || flagErr != nil || len(values) > 0 {
		http.Error(w, "Use /healthz or /healthz?delivering.", http.StatusBadRequest)
		return
	}
	s := o.Bridge.Status()
	code := http.StatusOK
	if !s.Collecting || strict && !s.Delivering {
		code = http.StatusServiceUnavailable
	}
	writeJSON(w, code, health{
		Collecting: s.Collecting, Delivering: s.Delivering,
		Backlog: s.Spool.Backlog + s.Spool.UrgentBacklog, OldestAgeSeconds: s.Spool.OldestAgeSeconds,
		Problem: cmp.Or(s.Spool.Problem, s.UNS.Problem),
	})
}

// serveDemo answers null outside the demo, which is how the page learns that it has no buttons.
func (o Options) serveDemo(w http.ResponseWriter, _ *http.Request) {
	if o.Demo == nil {
		writeJSON(w, http.StatusOK, nil)
		return
	}
	writeJSON(w, http.StatusOK, o.Demo.State())
}

func (o Options) servePress(w http.ResponseWriter, r *http.Request) {
	action := r.PathValue("action")
	if !slices.Contains([]string{"cable", "uplink", "kill"}, action) {
		http.Error(w, "The buttons are cable, uplink and kill.", http.StatusNotFound)
		return
	}
	if err := o.Demo.Press(action); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	o.serveDemo(w, r)
}

func writeJSON(w http.ResponseWriter, code int, v any) {
	body, err := json.Marshal(v)
	if err != nil {
		http.Error(w, "The answer can't be written as JSON: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n')) // a client that has left needs no answer
}
