package main

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/internal/wait"
	"github.com/uabridge/uabridge/opcua/sim"
	"github.com/uabridge/uabridge/uns/broker"
)

// expectBundle checks that a zip has no planted secret, and returns its files as one text.
func expectBundle(t *testing.T, path string, parts ...string) (all string) {
	t.Helper()
	archive, err := zip.OpenReader(path)
	noError(t, err)
	defer archive.Close()
	for _, file := range archive.File {
		text, err := fs.ReadFile(archive, file.Name)
		noError(t, err)
		all += "== " + file.Name + "\n" + string(text)
	}
	for line := range strings.Lines(all) {
		if strings.Contains(line, "PLANTED") || strings.Contains(line, "PRIVATE KEY") {
			t.Errorf("%s has a secret: %s", path, line)
		}
	}
	for _, part := range parts {
		if !strings.Contains(all, part) {
			t.Errorf("%s lacks %q:\n%s", path, part, all)
		}
	}
	return all
}

// plantJournal puts a journalctl on the PATH that prints a text.
func plantJournal(t *testing.T, text string) {
	dir := t.TempDir()
	noError(t, os.WriteFile(filepath.Join(dir, "journalctl"), []byte("#!/bin/sh\necho '"+text+"'"), 0o700))
	t.Setenv("PATH", dir)
}

func TestSupportHoldsARunningBridgesStateAndNoSecret(t *testing.T) {
	server := startBrowsedPlant(t, sim.Options{Security: []string{"Basic256Sha256"}, Users: map[string]string{"operator": `PLANTED"<1`}})
	hub, mes := startFilledUNS(t, broker.Options{}), httptest.NewServer(http.NotFoundHandler())
	defer mes.Close()
	page, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	noError(t, page.Close())
	t.Setenv("MES_KEY", "PLANTED-2")
	writeBrowseFile(t, "token", "PLANTED-3\n")
	writeBrowseFile(t, "page", "PLANTED-4\n")
	plantJournal(t, `crashed: PLANTED"<1 PLANTED-2 PLANTED-3 PLANTED-4 PLANTED-5 PLANTED-7 https://PLANTED:PLANTED@old.example/`)
	writeBrowseFile(t, "uabridge.yaml", fmt.Sprintf(`location: acme # once PLANTED
data_dir: data
heartbeat: 1s
http: {listen: '%s', password_file: page}
uns: {brokers: ['%s']}
sources: [{name: line1, endpoint: '%s', fingerprint: '%s', username: operator, password: 'PLANTED"<1', tags: ['ns=2;s=Counts']}]
calls:
- name: mes
  from: umh.v1.acme.**._request.release
  url: %s/hook/PLANTED-6?code=PLANTED-7
  token_file: token
  headers: {X-Plant: PLANTED-5, X-Other: 'Key ${MES_KEY}'}
  body: {login: PLANTED-8, sn: $part}
`, page.Addr(), hub.Addr(), server.Endpoint(), thumbprintOf(server), mes.URL))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan int)
	go func() { ended <- execute(ctx, []string{"run", "--log-level", "debug"}, nil, io.Discard, io.Discard) }()
	defer func() { stop(); <-ended }()
	wait.Until(t, "a value", func() bool { return server.Stats().SessionsCreated > 0 && hub.End(0) > 3 })

	expectRun(t, "support s.zip", 0, "Wrote s.zip")
	all := expectBundle(t, "s.zip", "== status.json", `"verdict"`, "== check.json", "connected to", "== recent.log", `"starting"`,
		"crashed: (hidden)", "username: operator", "X-Plant: (hidden)", "sn: $part", "token_file: token", mes.URL)
	tokens := server.Stats().SessionTokens
	for _, token := range tokens {
		if strings.Contains(all, token[strings.LastIndex(strings.TrimRight(token, "="), "=")+1:]) {
			t.Errorf("it has the session token %s", token)
		}
	}
	if len(tokens) == 0 {
		t.Error("no session token was looked for")
	}
	expectRun(t, "support s.zip", 1, "Name a new file")
}

func TestSupportHidesTheSecretsOfAFileWithMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	plantJournal(t, "nothing")
	expectRun(t, "support", 2, "no configuration")
	for i, text := range []string{
		"uns: {sasl: {pasword: PLANTED}}",
		"uns: {sasl: {password:PLANTED}}",
		"uns: {sasl: {password: a,PLANTED}}",
		"uns: {sasl: {password: {PLANTED}}}",
		"uns: {brokers: ['me:PLANTED@umh:9092'], sasl: {password_file: PLANTED}}",
		"mqtt: [{broker: 'mqtt://me:PLANTED/#@a', key: PLANTED}]",
		"sources: [{endpoint: 'opc.tcp://PLANTED@a', user_key: PLANTED}]",
		"calls: [{url: 'https://PLANTED:PLANTED@a/', token_file: PLANTED, token: PLANTED, header: {name: PLANTED}}]",
		"calls: [{headers: ['Authorization: PLANTED']}, {headers: {url: PLANTED, fields: PLANTED}}]",
		"http: {password: 'PLANTED}",
	} {
		writeBrowseFile(t, "uabridge.yaml", text)
		path := fmt.Sprint(i, ".zip")
		expectRun(t, "support "+path, 0, "Without status, check")
		expectBundle(t, path, "== config.yaml", "uabridge.yaml:1")
	}
}
