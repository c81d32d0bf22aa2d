package call

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/uabridge/uabridge/bridge/internal/exchange/message"
)

// refusal returns the error of an MES that didn't take a message, and the reason in its JSON, if any.
func (p *poster) refusal(r response) (text, reason string) {
	fields, _ := p.answerFields(r.body) // an error page has none
	reason = p.quote(fields.Why())
	text = "the MES refuses with " + statusText(r.status)
	if said := cmp.Or(reason, p.quote(string(r.body))); said != "" {
		text += ": " + said
	}
	return text, reason
}

// quote makes text from the MES fit for one line of the status.
func (p *poster) quote(text string) string {
	return fmt.Sprintf("%.200s", strings.ToValidUTF8(strings.Join(strings.Fields(p.redact(text)), " "), "?"))
}

// redact takes our credentials out of text from the MES: an error page may quote the request.
func (p *poster) redact(text string) string {
	secrets := credentials(p.Authorization)
	for _, h := range p.Headers {
		for _, piece := range h.Value {
			if h.Secret {
				secrets = append(secrets, credentials(piece.Text)...)
			}
		}
	}
	if address, err := url.Parse(p.URL); err == nil {
		secrets = append(secrets, address.RawQuery)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// credentials returns a header's value without its scheme, and the password if that is a Basic login.
func credentials(header string) []string {
	token := strings.TrimPrefix(strings.TrimPrefix(header, "Bearer "), "Basic ")
	login, err := base64.StdEncoding.DecodeString(token)
	if _, password, ok := strings.Cut(string(login), ":"); ok && err == nil {
		return []string{token, password}
	}
	return []string{token}
}

// answerFields returns the members of the MES's object. A field that has a path under the call's
// reply comes from there alone, whatever else has its name.
func (p *poster) answerFields(body []byte) (fields message.Object, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if len(body) == 0 {
		return nil, nil
	}
	var array bytes.Buffer
	if p.Reply != nil && body[0] == '[' && json.Compact(&array, body) == nil {
		body = bytes.ToValidUTF8(array.Bytes(), []byte("?"))
	} else if fields, err = message.Parse(body); err != nil {
		return nil, err
	}
	for _, path := range p.Reply {
		found, err := message.Find(body, path.Path)
		if err != nil {
			return nil, err
		}
		fields = slices.DeleteFunc(fields, func(m message.Member) bool { return m.Name == path.Field })
		if found != nil {
			fields = append(fields, message.Member{Name: path.Field, JSON: found})
		}
	}
	return fields, nil
}

// answer returns what a successful response adds to the echo of the key, or why it is no answer.
func (p *poster) answer(body []byte, echo message.Object) (fields message.Object, refusal string) {
	if len(body) > maxAnswer {
		return nil, fmt.Sprintf("the MES's answer is larger than %d KiB", maxAnswer>>10)
	}
	fields, err := p.answerFields(body)
	if err != nil {
		return nil, "the MES's answer can't be read: " + err.Error()
	}
	for _, path := range p.Reply {
		if path.Field == message.Approved && fields.Get(path.Field) == nil {
			return nil, strings.TrimSuffix("the MES's answer has no "+path.Path+": "+p.quote(string(body)), ": ")
		}
	}
	for _, asked := range echo {
		if named := fields.Get(asked.Name); named != nil && !message.Same(named, asked.JSON) {
			return nil, fmt.Sprintf("the MES's answer is for %s %.40s, and not for %.40s", asked.Name, named, asked.JSON)
		}
	}
	return slices.DeleteFunc(fields, func(m message.Member) bool {
		return m.Name == message.Timestamp || echo.Get(m.Name) != nil
	}), ""
}

// refusalFields holds none of the MES's fields, so that no reader finds an approval in a refusal.
func refusalFields(text, reason string) message.Object {
	fields := message.Object{{Name: message.Refused, JSON: []byte("true")}, {Name: message.Error, JSON: message.Quote(text)}}
	if reason != "" {
		fields = append(fields, message.Member{Name: message.Reason, JSON: message.Quote(reason)})
	}
	return fields
}
