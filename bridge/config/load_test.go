package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/uabridge/uabridge/uns"
)

func TestDefaultsAreFilledIn(t *testing.T) {
	got := must(Parse("/plant/u.yaml", []byte(working)))
	want := &Config{
		Heartbeat: 30 * time.Second,
		Path:      "/plant/u.yaml", Location: "acme", DataDir: "/plant/data",
		UNS:   UNS{Brokers: []string{"umh:9092"}, Topic: "umh.messages"},
		Spool: Spool{2 << 30}, HTTP: HTTP{Listen: "127.0.0.1:8480"},
		Sources: []Source{{
			At: Position{"/plant/u.yaml", 4}, Name: "line1", Endpoint: "opc.tcp://plc:4840", Interval: 100 * time.Millisecond, Hold: 2 * time.Minute, Backfill: 24 * time.Hour,
			Tags: []Tag{{At: Position{"/plant/u.yaml", 6}, Node: id("i=2258"), Contract: "_raw", Interval: 100 * time.Millisecond}},
		}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEverySourceKeyArrives(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	writePair(t, "user.pem", "user.key")
	got := parse(t, oneSource+`    security: aes256-sha256-rsapss
    mode: SignAndEncrypt
    user_certificate: user.pem
    user_key: user.key
    ca_file: user.pem
    fingerprint: 0123456789012345678901234567890123456789
    interval: 1 s
    timestamp: Server
    hold: 10 min
    tags:
      - {node: ns=2;i=1, name: a.b, contract: _historian, interval: 0, deadband: 1.125, browse_name: "B "}
      - {folder: ns=2;i=2, include: Motor*, exclude: [a, b]}
    events: [i=2253, {node: ns=2;i=3, name: oven, fields: [ActiveState/Id, "2:Batch"]}]
    records:
      - {name: done, trigger: s=T, confirm: s=C, fields: {z: s=Z, a: s=A}, key: z}
    requests:
      - {name: ask, trigger: s=T2, confirm: s=C2, fields: {z: s=Z}, key: [z], reply: {fields: {ok: s=OK, z: s=Z2}, ready: s=R}}
    writes:
      - {from: umh.v1.acme._set.x, node: s=X, max_age: 5m}
`).Sources[0]
	at := func(line int) Position { return Position{"u.yaml", line} }
	node := func(text string) Address { return Address{Node: id(text)} }
	want := Source{
		At: at(4), Name: "line1", Endpoint: "opc.tcp://plc:4840", Security: "Aes256_Sha256_RsaPss", Mode: "sign_and_encrypt",
		UserCertificate: filepath.Join(dir, "user.pem"), UserKey: filepath.Join(dir, "user.key"), CAFile: filepath.Join(dir, "user.pem"),
		Fingerprint: strings.Repeat("0123456789", 4), Interval: time.Second, Hold: 10 * time.Minute, Backfill: 24 * time.Hour, ServerTime: true,
		IntervalWritten: true,
		Tags: []Tag{
			{At: at(16), Node: id("ns=2;i=1"), Name: "a.b", Contract: "_historian", Deadband: 1.125, BrowseName: "B "},
			{At: at(17), Node: id("ns=2;i=2"), Folder: true, Contract: "_raw", Interval: time.Second, Include: []string{"Motor*"}, Exclude: []string{"a", "b"}},
		},
		Events: []Event{{At: at(18), Node: id("i=2253")}, {At: at(18), Node: id("ns=2;i=3"), Name: "oven", Fields: []string{"ActiveState/Id", "2:Batch"}}},
		Records: []Handshake{{
			At: at(20), Name: "done", Trigger: node("s=T"), Confirm: node("s=C"), Key: []string{"z"},
			Fields: []Field{{Name: "z", Node: node("s=Z")}, {Name: "a", Node: node("s=A")}},
		}},
		Requests: []Handshake{{
			At: at(22), Name: "ask", Trigger: node("s=T2"), Confirm: node("s=C2"), Fields: []Field{{Name: "z", Node: node("s=Z")}}, Key: []string{"z"},
			Reply: &Reply{[]Field{{Name: "ok", Node: node("s=OK")}, {Name: "z", Node: node("s=Z2")}}, node("s=R")},
		}},
		Writes: []Write{{At: at(24), From: "umh.v1.acme._set.x", Node: node("s=X"), MaxAge: 5 * time.Minute}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestABridgeMayHaveOnlyCalls(t *testing.T) {
	t.Chdir(t.TempDir())
	writePair(t, "c.pem", "c.key")
	write(t, "password", "\uFEFFopen sesame\r\n")
	write(t, "token", "abc\n")
	cfg := parse(t, `location: acme
uns: {brokers: "a, b:1", tls: {certificate: c.pem, key: c.key, server_name: kafka}, sasl: {mechanism: PLAIN, username: u, password: 007}}
http: {listen: 0}
calls:
  - {name: a, from: umh.v1.**._request.x, url: "https://mes/x", username: ann, password_file: password, ca_file: c.pem}
  - {name: b, from: umh.v1.**._record.*, url: "http://mes/y", token_file: token, timeout: 3s}
`)
	a, b := cfg.Calls[0], cfg.Calls[1]
	if a.Authorization != "Basic YW5uOm9wZW4gc2VzYW1l" || a.Timeout != 10*time.Second || a.TLS.RootCAs == nil || !a.From.Match("umh.v1.a.b._request.x") {
		t.Errorf("got %+v", a)
	}
	if b.Authorization != "Bearer abc" || b.Timeout != 3*time.Second || b.TLS != nil {
		t.Errorf("got %+v", b)
	}
	u := cfg.UNS
	if strings.Join(u.Brokers, " ") != "a:9092 b:1" || u.TLS.ServerName != "kafka" || len(u.TLS.Certificates) != 1 ||
		u.SASL != (uns.SASL{Mechanism: "plain", Username: "u", Password: "007"}) || cfg.HTTP.Listen != "127.0.0.1:0" {
		t.Errorf("got %+v and %+v", u, cfg.HTTP)
	}
}

func TestTLSIsASwitchToo(t *testing.T) {
	for text, on := range map[string]bool{"true": true, "Yes": true, "{}": true, "false": false, "off": false} {
		if got := parse(t, strings.Replace(working, "]}", "], tls: "+text+"}", 1)).UNS.TLS; (got != nil) != on {
			t.Errorf("tls: %s gave %v", text, got)
		}
	}
}

func TestVariablesAreValuesAndNeverYAML(t *testing.T) {
	t.Setenv("HOST", "umh")
	t.Setenv("SECRET", "a: b #c\n${HOST} ")
	cfg := parse(t, strings.Replace(working, "umh:9092", "${HOST}:1", 1)+"    username: $${HOST}$x\n    password: ${SECRET}\n")
	if s := cfg.Sources[0]; cfg.UNS.Brokers[0] != "umh:1" || s.Username != "${HOST}$x" || s.Password != os.Getenv("SECRET") {
		t.Errorf("got %v and %+v", cfg.UNS.Brokers, s)
	}
}

func TestLoadFindsTheFileOrSaysHowToGetOne(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := Load("none.yaml"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "uabridge init") {
		t.Errorf("a missing file gave %v", err)
	}
	if _, err := Load("."); err == nil || !strings.Contains(err.Error(), "is a directory") {
		t.Errorf("a folder gave %v", err)
	}
	write(t, "uabridge.yaml", working)
	if cfg := must(Load("")); cfg.Path != "uabridge.yaml" {
		t.Errorf("it loaded %s", cfg.Path)
	}
}

func TestTheExamplesLoad(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../configs")); err != nil {
		t.Fatal(err)
	}
	examples := append(must(filepath.Glob(filepath.Join(dir, "*.yaml"))), must(filepath.Abs("../../packaging/uabridge.example.yaml")))
	t.Chdir(dir)
	t.Setenv("SITE", "lyon")
	t.Setenv("BROKERS", "a:9092,b:9092")
	writePair(t, "bridge.pem", "bridge.key")
	writePair(t, "plant-ca.pem", "plant-ca.key")
	for _, name := range []string{"kafka.password", "status.password", "line1.password", "mes.token"} {
		write(t, name, "secret\n")
	}
	for _, path := range examples {
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
	}
	if s := must(Load("fleet.yaml")).Sources[1]; len(s.Tags) != 5 || s.Hold != 5*time.Minute || s.Endpoint != "opc.tcp://packer2.lyon.example:4840" {
		t.Errorf("the second packer is %+v", s)
	}
	if cfg := must(Load("secure.yaml")); cfg.HTTP.Password != "secret" || len(cfg.HTTP.TLS.Certificates) != 1 ||
		cfg.Sources[0].Password != "secret" || cfg.Key != filepath.Join(dir, "bridge.key") {
		t.Errorf("the secure example is %+v", cfg)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/configuration.md")))
	block := func(language string) string {
		_, rest, _ := strings.Cut(manual, "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	if example := string(must(os.ReadFile("../../configs/minimal.yaml"))); len(parse(t, block("yaml")).Sources) != 1 ||
		!strings.HasSuffix(example, block("yaml")) {
		t.Error("the first example is not minimal.yaml")
	}
	t.Chdir(t.TempDir())
	const want = `ns=3;s="Sealer"."JawTemp"|sealer.temperature|1s|0.2` + "\nns=2;i=1042|sealer.closed|0s|0"
	if got := describe(tagsOf(t, block("csv"))); got != want {
		t.Errorf("the tag file gave\n%s", got)
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/configuration.md")))
	for _, shape := range shapes {
		for _, key := range shape.keys {
			if !regexp.MustCompile("[`.]" + key + "[`.]").MatchString(manual) {
				t.Errorf("%s of %s is missing", key, shape.what)
			}
		}
	}
}
