package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/uabridge/uabridge/bridge/config/internal/tree"
	"github.com/uabridge/uabridge/uns"
)

const defaultCallTimeout = 10 * time.Second

// Header is one that a call adds to its posts.
type Header struct {
	Name   string
	Value  Template
	Secret bool // its fixed text must not be shown
}

// ReplyPath says where in an MES's answer a field of the reply is.
type ReplyPath struct {
	Field string
	Path  string // names and places in arrays, with dots between them
}

func readCall(s section, taken names) Call {
	call := Call{
		At:            s.at(),
		Name:          s.need("name", "mes").checked(checkLevel),
		From:          parsed(s.need("from", "umh.v1.acme.**._request.part_release"), uns.Pattern{}, parseFrom),
		URL:           s.need("url", "https://mes.example/release").checked(checkURL),
		Timeout:       s.get("timeout").span(defaultCallTimeout),
		Authorization: readAuthorization(s),
		Body:          readBody(s.get("body")),
		Reply:         readReplyPaths(s.get("reply")),
	}
	call.Headers = readHeaders(s.get("headers"), call.Authorization != "")
	taken.claim(call.Name, s.get("name"), "call")
	if s.get("ca_file").given() || s.get("certificate").given() || s.get("key").given() {
		call.TLS = s.tls()
		if strings.HasPrefix(strings.ToLower(call.URL), "http:") {
			s.get("url").fail("ca_file and certificate have no effect on http://: write https://, or remove them")
		}
	}
	return call
}

func parseFrom(text string) (uns.Pattern, error) {
	if !strings.HasPrefix(text, uns.Prefix) && !strings.Contains(text[:min(len(text), len(uns.Prefix))], "*") {
		return uns.Pattern{}, fmt.Errorf("%q can match no topic: they all start with %s", text, uns.Prefix)
	}
	return uns.ParsePattern(text)
}

// checkURL doesn't repeat the text in its errors: it may hold a token.
func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("write a whole address, such as https://mes.example/release")
	}
	if u.User != nil {
		return errors.New("a login doesn't go into the address: use username and password_file")
	}
	return nil
}

func readAuthorization(s section) string {
	s.either("username", "token_file")
	username, password := s.login("password_file")
	if strings.Contains(username, ":") {
		s.get("username").fail("HTTP's Basic login allows no colon in the name")
	}
	if username != "" {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
	}
	token := strings.TrimPrefix(strings.TrimSpace(s.get("token_file").secretFile()), "Bearer ")
	if strings.ContainsFunc(token, unicode.IsControl) {
		s.get("token_file").fail("the token has a control character, which a header can't carry")
	}
	if token == "" {
		return ""
	}
	return "Bearer " + token
}

func readBody(v value) Template {
	if !v.given() {
		return nil
	}
	if v.Kind == tree.Scalar {
		v.fail("write the JSON's members, with no quotes around the whole, as in {unit: {sn: $part}}")
	}
	return Template{}.appendBody(v)
}

var (
	headerName   = regexp.MustCompile(`^[\w!#$%&'*+.^|~-]+$`)
	secretHeader = regexp.MustCompile(`(?i)auth|key|token|secret|pass|cookie|signature`)
	ownHeaders   = []string{"Idempotency-Key", "Uns-Topic", "Host", "Connection", "Content-Length", "Transfer-Encoding", "Accept-Encoding"}
)

func readHeaders(list value, hasLogin bool) (headers []Header) {
	taken := names{}
	for _, v := range list.entries("{X-Plant: cologne}") {
		name := textproto.CanonicalMIMEHeaderKey(v.Key)
		h := Header{strings.Clone(v.Key), v.template(), secretHeader.MatchString(name) || strings.Contains(v.Text, "${")}
		switch {
		case !headerName.MatchString(name):
			v.fail("a header's name has only letters, digits and dashes")
		case slices.Contains(ownHeaders, name):
			v.fail("the bridge sets this header itself: remove it")
		case name == "Authorization" && hasLogin:
			v.fail("the call has a login or a token_file already: remove one")
		case slices.ContainsFunc(h.Value, func(p Piece) bool { return strings.ContainsFunc(p.Text, unicode.IsControl) }):
			v.fail("this has a control character, which a header can't carry")
		}
		taken.claim(name, v, "header")
		headers = append(headers, h)
	}
	return headers
}

func readReplyPaths(list value) (paths []ReplyPath) {
	taken := names{}
	for _, v := range list.entries("{approved: result.release}") {
		if err := checkFieldName(v.Key); err != nil {
			v.fail("%v", err)
		}
		taken.claim(v.Key, v, "field")
		paths = append(paths, ReplyPath{strings.Clone(v.Key), parsed(v, "", parseAnswerPath)})
	}
	return paths
}

// parseAnswerPath also takes the spelling of JSONPath, $.items[0].ok, and of JSON Pointer, /items/0/ok.
func parseAnswerPath(text string) (string, error) {
	if strings.HasPrefix(text, "/") {
		text = strings.ReplaceAll(text, "/", ".")
	}
	text = strings.TrimPrefix(strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimPrefix(text, "$")), ".")
	if slices.Contains(strings.Split(text, "."), "") || strings.ContainsAny(text, "*?'\"") {
		return "", errors.New("write the names that lead to one value, with dots between them, such as result.release or items.0.ok")
	}
	return text, nil
}
