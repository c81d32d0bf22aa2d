package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAMistakeGivesItsLineAndTheFix(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "empty", "\n")
	write(t, "two", "a\nb\n")
	const (
		tags    = oneSource + "    tags:\n      - "
		record  = working + "    records:\n      - {name: r, trigger: s=T, confirm: s=C, "
		request = working + "    requests:\n      - {name: r, trigger: s=T, confirm: s=C, fields: {part: s=P}, key: part,\n         reply: "
		call    = working + "calls:\n  - {name: mes, from: umh.v1.**, "
	)
	swap := func(old, new string) string { return strings.Replace(working, old, new, 1) }
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{swap("location", "loaction"), 1, "did you mean location?"},
		{swap("endpoint", "url"), 5, "did you mean endpoint?"},
		{swap("tags", "nodes"), 6, "did you mean tags?"},
		{working + "hold: 1m", 7, "it belongs to a source"},
		{working + "    node: i=1", 7, "it belongs to a tag"},
		{working + "    Name: b", 7, "already set on line 4"},
		{working + "spool: {fsync: false}", 7, "no such setting, by design"},
		{swap("]}", "], acks: 1}"), 2, "no such setting, by design"},
		{swap("]}", "], tls: {insecure_skip_verify: true}}"), 2, "by design. Name the authority"},
		{swap("acme", "acme._x"), 1, "starts with _"},
		{swap("acme", "umh.v1.acme"), 1, "write acme"},
		{swap("acme", "${UABRIDGE_UNSET}"), 1, "UABRIDGE_UNSET is not set"},
		{swap("acme", "'${A:-b}'"), 1, "write $${"},
		{swap("acme", "''"), 1, "this is empty"},
		{swap("acme", "[a]"), 1, "takes one value"},
		{swap("[umh:9092]", "[]"), 2, "uns needs brokers"},
		{swap("umh:9092", "kafka://umh"), 2, "only HOST:PORT"},
		{swap("umh:9092", "umh:99999"), 2, "not HOST:PORT"},
		{swap("]}", "], topic: a/b}"), 2, "can't be a Kafka topic"},
		{swap("]}", "], max_rate: 10}"), 2, "the least is 1kB/s"},
		{swap("]}", "], sasl: {mechanism: plain, username: u}}"), 2, "needs password or password_file"},
		{swap("]}", "], tls: {ca_file: two}}"), 2, "no certificate in PEM"},
		{swap("]}", "], tls: {certificate: two, key: two}}"), 2, "must be a pair"},
		{working + "spool: {max_size: 2}", 7, "the least is 16MiB"},
		{working + "spool: 2GB", 7, "expected the keys of spool (max_size)"},
		{working + "http: {listen: ':8480'}", 7, "needs http.password_file"},
		{working + "http: {listen: here}", 7, "ADDRESS:PORT"},
		{working + "http: {password_file: empty}", 7, "the file is empty"},
		{working + "http: {password_file: two}", 7, "several lines"},
		{working + "certificate: two", 7, "needs key"},
		{head, 1, "needs sources or calls"},
		{oneSource, 4, "nothing to do"},
		{working + "  - {name: LINE1, endpoint: b, tags: i=1}", 7, "already the name of the source at u.yaml:4"},
		{swap("line1", "a.b"), 4, "without dots"},
		{swap("opc.tcp", "http"), 5, "write opc.tcp://"},
		{swap("4840", "70000"), 5, "the port"},
		{working + "    security: Basic256Sha265", 7, "did you mean Basic256Sha256?"},
		{working + "    mode: none", 7, "only with `security: none`"},
		{working + "    password: x", 7, "needs username"},
		{working + "    fingerprint: 12:34", 7, "all 40 hex digits"},
		{working + "    interval: 500", 7, "write 500ms or 500s"},
		{working + "    hold: 0s", 7, "too short"},
		{working + "    tag_files: gone.csv", 7, "gone.csv can't be read"},
		{working + "    events: [i=2253, i=2253]", 7, "the event at u.yaml:7"},
		{working + "    events: {node: i=2253, fields: timestamp_ms}", 7, "another name"},
		{tags + "name: a", 7, "a tag needs node"},
		{tags + "ns=4; 17", 7, "did you mean `ns=4;i=17`"},
		{tags + "i=0", 7, "names no node"},
		{tags + "{node: i=1, folder: i=2}", 7, "not both"},
		{tags + "{node: i=1, exclude: a}", 7, "needs folder"},
		{tags + "{node: i=1, name: a b}", 7, "contains ' '"},
		{tags + "{node: i=1, contract: _Gap}", 7, "its own messages"},
		{tags + "{node: i=1, contract: _outcome}", 7, "its own messages"},
		{tags + "{node: i=1, contract: _heartbeat}", 7, "its own messages"},
		{tags + "{node: i=1, contract: _recovered}", 7, "its own messages"},
		{tags + "{node: i=1, deadband: 5%}", 7, "own unit"},
		{tags + "{node: i=1, deadband: -1}", 7, "from 0 up"},
		{tags + "{node: s=A,B}", 7, "a comma ends a value"},
		{tags + "{node: i=1, name: a}\n      - {node: i=2, name: a}", 8, "share its name with the tag at u.yaml:7"},
		{tags + "{node: i=1, name: a}\n      - {node: i=1, name: a, contract: _b}", 8, "share its name"},
		{tags + "i=1\n      - ns=0;i=1", 8, "share its name"},
		{record + "fields: {part: s=P}}", 8, "a record needs key"},
		{record + "fields: {part: s=P}, key: prat}", 8, "did you mean part?"},
		{record + "fields: {part: s=P}, key: [part, part]}", 8, "listed twice"},
		{record + "fields: {part: s=P, part: s=Q}, key: part}", 8, "already the name of the field"},
		{record + "fields: {timestamp_ms: s=P, a: s=A}, key: a}", 8, "another name"},
		{record + "fields: {error: s=P}, key: error}", 8, "another name"},
		{record + "fields: [s=P], key: a}", 8, "each field's name and its node"},
		{record + "fields: {part: s=C}, key: part}", 8, "would overwrite it as confirm"},
		{record + "fields: {part: s=P}, key: part, reply: {}}", 8, "it belongs to a request"},
		{request + "{fields: {ok: s=OK}, ready: s=R}}", 9, "lacks the key's field part"},
		{request + "{fields: {part: s=P}, ready: s=R}}", 8, "would overwrite it as part"},
		{request + "{fields: {part: s=Q}, ready: s=C}}", 9, "already written as confirm on line 8"},
		{working + "    writes: {from: umh.v1.a._s.x, node: s=X}", 7, "a write needs max_age"},
		{working + "    writes: {from: umh.v1.a._s.*, node: s=X, max_age: 1m}", 7, "without *"},
		{working + "    writes: {from: speed, node: s=X, max_age: 1m}", 7, "not a whole topic"},
		{
			working + "    writes: &w {from: umh.v1.a._s.x, node: s=X, max_age: 1m}\n  - {name: b, endpoint: 'plc:4840', writes: *w}",
			7, "already written as node",
		},
		{call + "url: mes/x}", 8, "a whole address"},
		{call + "url: 'http://mes', timeout: 0}", 8, "too short"},
		{strings.Replace(call, "umh.v1.**", "acme.x", 1) + "url: 'http://mes'}", 8, "they all start with umh.v1."},
	} {
		refused(t, c.text, fmt.Sprint("u.yaml:", c.line), c.want)
	}
}

func TestOneNodeMayHaveTwoNamesAndBeWrittenOnTwoServers(t *testing.T) {
	cfg := parse(t, oneSource+`    tags: [{node: i=1, name: a}, {node: i=1, name: b, contract: _b}]
    writes: &w {from: umh.v1.a._s.x, node: s=X, max_age: 1m}
  - {name: b, endpoint: other, writes: *w}`)
	if len(cfg.Sources[0].Tags) != 2 || len(cfg.Sources[1].Writes) != 1 {
		t.Errorf("got %+v", cfg.Sources)
	}
}

func TestAllMistakesComeAtOnceInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.csv", "node\nx\n")
	_, err := Parse("u.yaml", []byte("sources:\n- {name: _a, endpoint: b, tag_files: a.csv}\nspool: {max_size: x}\nlocation: \"a\\e\"\n"))
	var places []string
	for line := range strings.Lines(err.Error()) {
		places = append(places, strings.Fields(line)[0])
	}
	if got := strings.Join(places, ""); got != "u.yaml:1:u.yaml:2:u.yaml:3:u.yaml:4:a.csv:2:" || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got\n%v", err)
	}
	write(t, "a.csv", "node\n"+strings.Repeat("x\n", maxMistakes+7))
	if _, err = Parse("u.yaml", []byte(oneSource+"    tag_files: a.csv")); !strings.HasSuffix(err.Error(), "\nand 7 more mistakes") {
		t.Errorf("got\n%v", err)
	}
}

func TestNoMessageHoldsASecret(t *testing.T) {
	const user = working + "    username: u\n    "
	for _, text := range []string{
		user + "password: *hunter2", user + "password: !hunter2", user + "password: &hunter2", user + "password: @hunter2",
		user + "password: 'hunter2", user + `password: "hunter2\q"`, user + "password: hunter2: x", user + "password: [hunter2]",
		user + "password: {hunter2}", user + "password: hunter2 #1", user + "password: #hunter2", user + "password: hunter2${",
		user + "password:hunter2", user + "password:hunter2: x", user + "pasword: hunter2", user + "password_file: hunter2",
		working + "    password: hunter2", working + "http: {password: hunter2}", working + "http: {password hunter2}",
		working + "key: hunter2\ncertificate: hunter2",
		strings.Replace(working, "]}", "], sasl: {mechanism: plain, username: u, password: a,hunter2}}", 1),
		strings.Replace(working, "]}", "], sasl: {mechanism: plain, username: u, password: a,hunter2: x}}", 1),
		strings.Replace(working, "]}", "], sasl: u:hunter2}", 1),
		strings.Replace(working, "umh:9092", "u:hunter2@umh", 1),
		strings.Replace(working, "plc:4840", "u:hunter2@plc", 1),
		strings.Replace(working, "plc:4840", "u:hunter2/@plc", 1),
		working + "calls: {name: a, from: '**', url: 'https://u:hunter2@mes'}",
		working + "calls: {name: a, from: '**', url: 'mes/?token=hunter2'}",
		working + "calls: {name: a, from: '**', url: 'https://mes', token_file: hunter2}",
	} {
		if _, err := Parse("u.yaml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v for\n%s", err, text)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"interval", "include", "name", "node", "Temperature"}
	for word, want := range map[string]string{
		"intervall": "interval", "INTERVAL": "interval", "anme": "name", "nod": "node", "temprature": "Temperature", "zebra": "", "": "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("%q gave %q", word, got)
		}
	}
}

func TestSelects(t *testing.T) {
	for _, c := range []struct {
		include, exclude, path string
		want                   bool
	}{
		{"", "", "a/b", true},
		{"Temp*", "", "Oven/Temp 1", true},
		{"Temp*", "", "Oven/MaxTemp", false},
		{"Oven", "", "Line/Oven/Door", true},
		{"Oven.Door", "", "Line/Oven/Door", false},
		{"*.Oven", "", "Line/Oven/Door", true},
		{"Line.**.Door", "", "Line/Door", true},
		{"Line.*", "", "Line", false},
		{"v1.2", "", "v1.2/x", true},
		{"M[1]", "", "M[1]/x", true},
		{"Oven", "*_old", "Oven/t_old/x", false},
		{"", "diag", "Diag", true},
		{strings.Repeat("*a", 30) + "b", "", strings.Repeat("a", 100), false},
	} {
		tag := Tag{Include: strings.Fields(c.include), Exclude: strings.Fields(c.exclude)}
		if tag.Selects(strings.Split(c.path, "/")) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
