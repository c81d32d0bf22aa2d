package session

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

// offers makes endpoints from words such as "Basic256Sha256/3", where 3 is the mode's number.
func offers(words string) (list []*ua.EndpointDescription) {
	for word := range strings.FieldsSeq(words) {
		policy, mode, _ := strings.Cut(word, "/")
		list = append(list, &ua.EndpointDescription{
			SecurityPolicyURI: ua.SecurityPolicyURIPrefix + policy,
			SecurityMode:      ua.MessageSecurityMode(mode[0] - '0'),
			Server:            &ua.ApplicationDescription{},
		})
	}
	return list
}

func TestChoiceNeverFallsBack(t *testing.T) {
	for _, c := range []struct{ security, mode, offered, want string }{
		{"", "", "None/1 Basic256Sha256/3 Aes256_Sha256_RsaPss/3 ECC_nistP256/3", "chose Aes256_Sha256_RsaPss sign_and_encrypt"},
		{"", "", "Aes256_Sha256_RsaPss/2 Basic256Sha256/3", "chose Basic256Sha256 sign_and_encrypt"},
		{"", "", "Basic256/3 Basic256Sha256/2", "chose Basic256Sha256 sign"},
		{"", "sign", "Basic256Sha256/3 Basic256Sha256/2", "chose Basic256Sha256 sign"},
		{"aes128sha256rsaoaep", "", "Aes128_Sha256_RsaOaep/2", "chose Aes128_Sha256_RsaOaep sign"},
		{"Basic256", "", "Basic256/3 Basic256Sha256/3", "chose Basic256 sign_and_encrypt"},
		{"None", "", "None/1 Basic256Sha256/3", "chose none none"},
		{"", "", "None/1", "to connect unprotected"},
		{"", "", "None/1 Basic256Sha256/1 None/3", "to connect unprotected"},
		{"", "", "None/1 Basic128Rsa15/3 Basic256/3", "with `security: Basic256`"},
		{"", "", "ECC_nistP256/3", "Enable Basic256Sha256 on it"},
		{"", "sign_and_encrypt", "Basic256Sha256/2", "change the source's security and mode"},
		{"none", "", "Basic256Sha256/3", "change the source's security and mode"},
		{"", "none", "None/1", "leave the mode out"},
		{"Basic512", "", "None/1", "Aes256_Sha256_RsaPss"},
	} {
		w, err := parseSecurity(c.security, c.mode)
		var offer *ua.EndpointDescription
		if err == nil {
			offer, err = w.choose(offers(c.offered), ua.UserTokenTypeAnonymous, "plc:4840")
		}
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = "chose " + policyName(offer.SecurityPolicyURI) + " " + modeNames[offer.SecurityMode]
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestTamperingWithDiscoveryShowsInsideTheSession(t *testing.T) {
	password := func(policy string) []*ua.UserTokenPolicy {
		return []*ua.UserTokenPolicy{{TokenType: ua.UserTokenTypeUserName, SecurityPolicyURI: policy}}
	}
	o := opener{Options: Options{Username: "u"}, offer: offers("Basic256Sha256/2")[0]}
	if _, err := o.checkEndpoints(offers("Basic256Sha256/2 Basic256Sha256/3"), login{}); err == nil {
		t.Error("the encrypted endpoint was struck out unnoticed")
	}
	genuine := offers("Basic256Sha256/2")
	genuine[0].UserIdentityTokens = password("")
	rule, err := o.checkEndpoints(genuine, login{Policy: ua.SecurityPolicyURIBasic128Rsa15})
	if err != nil || rule.Policy != ua.SecurityPolicyURIBasic256Sha256 {
		t.Errorf("the password would go under %q: %v", rule.Policy, err)
	}
	genuine[0].UserIdentityTokens = password(ua.SecurityPolicyURINone)
	if _, err := o.checkEndpoints(genuine, login{}); err == nil {
		t.Error("the password would go in the clear on a signed channel")
	}
}

func TestServerMustProveItselfForTheSession(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	o := opener{
		offer: offers("Basic256Sha256/3")[0],
		chain: []*x509.Certificate{{Raw: []byte("server"), PublicKey: &key.PublicKey}},
	}
	request := &ua.CreateSessionRequest{ClientCertificate: []byte("client"), ClientNonce: []byte("nonce")}
	for name, c := range map[string]struct {
		certificate, signedNonce string
		nonceSize                int
	}{
		"honest":              {"server and its CA", "nonce", 32},
		"another certificate": {"other", "nonce", 32},
		"an old signature":    {"server", "older", 32},
		"a short nonce":       {"server", "nonce", 31},
	} {
		signature, err := sign(o.offer.SecurityPolicyURI, key, request.ClientCertificate, []byte(c.signedNonce))
		if err != nil {
			t.Fatal(err)
		}
		err = o.checkProof(request, &ua.CreateSessionResponse{
			ServerCertificate: []byte(c.certificate), ServerNonce: make([]byte, c.nonceSize), ServerSignature: signature,
		})
		if (err == nil) != (name == "honest") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWarningsStartThirtyDaysBeforeAnyCertificateExpires(t *testing.T) {
	end := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	info := Info{CertificateExpiry: end, ownExpiry: end, userExpiry: end}
	for days, want := range map[int]int{-31: 0, -30: 3, 1: 3} {
		if got := info.Warnings(end.AddDate(0, 0, days)); len(got) != want {
			t.Errorf("at %d days: %q", days, got)
		}
	}
}
