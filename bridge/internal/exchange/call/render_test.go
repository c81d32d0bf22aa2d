package call

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/uabridge/uabridge/bridge/config"
	"github.com/uabridge/uabridge/uns"
)

const topic = "umh.v1.acme.line1._request.release"

func callWith(t *testing.T, keys string) config.Call {
	t.Helper()
	cfg, err := config.Parse("u.yaml", []byte("location: acme\nuns: {brokers: [umh:9092]}\ncalls:\n  - name: mes\n    from: umh.v1.**\n    url: http://127.0.0.1:1\n    "+keys))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Calls[0].URL = ""
	return cfg.Calls[0]
}

func deliveryOf(t *testing.T, payload string) delivery {
	t.Helper()
	d, err := read(uns.Message{Topic: topic, Payload: []byte(payload), Headers: []uns.Header{{Key: uns.HeaderIdempotencyKey, Value: []byte("[7]")}}})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func keyed(key string) request {
	return request{header: http.Header{"Idempotency-Key": {key}}, body: []byte("{}")}
}

func TestABodyKeepsEachFieldsTypeAndTheFilesOwn(t *testing.T) {
	d := deliveryOf(t, `{"timestamp_ms":5,"n":7,"big":18446744073709551615,"part":"007","ok":true,"nan":null,"pos.x":1.50,"my field":"x"}`)
	for body, want := range map[string]string{
		`{unit: {sn: $part}, n: $n, all: [$big, $ok, $nan, $pos.x, $(my field), $timestamp_ms]}`: `{"unit":{"sn":"007"},"n":7,"all":[18446744073709551615,true,null,1.50,"x",5]}`,
		`{a: 3, b: "3", c: 007, d: True, e: no, f: null, g: "", h: {}, i: [], j: -1.5e3}`:        `{"a":3,"b":"3","c":"007","d":true,"e":"no","f":null,"g":"","h":{},"i":[],"j":-1.5e3}`,
		`[{id: SN-$part/$n., at: $location, price: $$n, cost: 5$}]`:                              `[{"id":"SN-007/7.","at":"acme.line1","price":"$n","cost":"5$"}]`,
	} {
		if r, err := render(callWith(t, "body: "+body), d); err != nil || string(r.body) != want {
			t.Errorf("%s gave %s, %v", body, r.body, err)
		}
	}
	if _, err := render(callWith(t, "body: {sn: $serial}"), d); !strings.Contains(fmt.Sprint(err), "no field serial") {
		t.Errorf("a missing field gave %v", err)
	}
}

func TestAFieldsTextStaysTextInABodyAndInAHeader(t *testing.T) {
	t.Setenv("MES_KEY", "s3$part")
	c := callWith(t, "body: {sn: $part, label: 'SN $part'}\n    headers: {X-Part: $part, X-Plant: cologne, X-Id: '${MES_KEY}'}")
	p := posterFor(t, c, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, string(body), " ", r.Header["X-Part"], r.Header["X-Admin"], r.Header["X-Plant"], r.Header["X-Id"], r.Header["Uns-Topic"])
	})
	const part = `\",\"ok\":true $n\r\nX-Admin: 1 ö`
	post, err := render(c, deliveryOf(t, `{"n":7,"part":"`+part+`"}`))
	if err != nil {
		t.Fatal(err)
	}
	r, err := p.try(t.Context(), post)
	want := `{"sn":"` + part + `","label":"SN ` + part + `"} [","ok":true $n%0D%0AX-Admin: 1 ö] [] [cologne] [s3$part] [` + topic + `]`
	if err != nil || string(r.body) != want {
		t.Errorf("the MES got %s, %v", r.body, err)
	}
	if text, _ := p.refusal(r); !strings.Contains(text, "[cologne] [[hidden]]") {
		t.Errorf("the status would say %s", text)
	}
}

func TestAReplysFieldComesFromItsPathAlone(t *testing.T) {
	d := deliveryOf(t, `{"n":7}`)
	for _, test := range [][3]string{
		{"{approved: result.release}", `{"result": {"release": true}, "program": 4}`, `{"result":{"release":true},"program":4,"approved":true}`},
		{"{approved: result.release}", `{"approved":true,"result":{"release":false}}`, `{"result":{"release":false},"approved":false}`},
		{"{approved: result.release}", `{"approved":true,"result":{"release":null}}`, "has no result.release"},
		{"{approved: result.release}", `{"result":"down"}`, "has no result.release"},
		{"{approved: result.release}", ``, "has no result.release"},
		{"{approved: result.release}", `{"result":{"release":false,"release":true}}`, "twice"},
		{"{approved: '$.a[1].ok', reason: /a/1/why}", `{"a":[{"ok":true},{"ok":false,"why":"worn"}]}`, `"approved":false,"reason":"worn"}`},
		{"{approved: 0.ok, reason: 0.why}", "\uFEFF[ {\"ok\": true} ]", `{"approved":true}`},
		{"{approved: odata.result.ok}", `{"odata":1,"odata.result":{"ok":true}}`, `"approved":true}`},
		{"{approved: ok, n: unit.id}", `{"ok":true,"unit":{"id":8}}`, "is for n 8"},
	} {
		fields, refusal := newPoster(callWith(t, "reply: "+test[0]), nil).answer([]byte(test[1]), d.echo)
		if got := string(fields.JSON()) + refusal; !strings.Contains(got, test[2]) {
			t.Errorf("%s of %s gave %s", test[0], test[1], got)
		}
	}
}
