package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"slices"
	"strings"
	"testing"
)

// reissue changes a certificate and has it signed again.
func reissue(c, parent *x509.Certificate, change func(*x509.Certificate)) []byte {
	template := *c
	template.RawSubject = nil
	change(&template)
	return must(x509.CreateCertificate(rand.Reader, &template, parent, &testKey.PublicKey, testKey))
}

func wantRefusal(t *testing.T, name string, err error, reason string) {
	t.Helper()
	if (err == nil) != (reason == "") || err != nil && !strings.Contains(err.Error(), reason) {
		t.Errorf("%s: want %q, got %v", name, reason, err)
	}
}

func nonconforming(root *x509.Certificate) map[string][]byte {
	named := func(change func(*x509.Certificate)) []byte {
		return reissue(issue("PLC_1", false, root), root, func(c *x509.Certificate) {
			c.IPAddresses = []net.IP{{10, 0, 0, 1}}
			change(c)
		})
	}
	extension := pkix.Extension{Id: []int{1, 2, 3}, Value: asn1.NullBytes}
	return map[string][]byte{
		"an underscore in a PrintableString": named(func(c *x509.Certificate) {
			c.Subject = pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
				{Type: []int{2, 5, 4, 3}, Value: asn1.RawValue{Tag: asn1.TagPrintableString, Bytes: []byte("PLC_1")}},
			}}
		}),
		"a repeated extension": named(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{extension, extension} }),
		"a malformed extension": named(func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: []int{2, 5, 29, 19}, Value: []byte{1}}}
		}),
	}
}

func TestNonconformingCertificateIsTrustedOnlyWhenAcceptedOrPinned(t *testing.T) {
	root := issue("root", true, nil)
	for name, der := range nonconforming(root) {
		if _, err := x509.ParseCertificate(der); err == nil {
			t.Fatalf("Go reads %s", name)
		}
		chain := must(ParseChain(slices.Concat(der, root.Raw)))
		shown := Describe(chain[0])
		if len(chain) != 2 || !bytes.Equal(shown.DER, der) || !testKey.PublicKey.Equal(chain[0].PublicKey) ||
			shown.Name != "PLC_1" || shown.Issuer != "CN=root" || shown.URI != "urn:plc" ||
			!slices.Equal(shown.Hosts, []string{"plc", "10.0.0.1"}) || !shown.NotAfter.Equal(now.AddDate(1, 0, 0)) {
			t.Fatalf("%s: %+v", name, shown)
		}
		wantRefusal(t, name, Trust{Fingerprint: shown.SHA1}.Check(chain, now), "")
		trust := Trust{Store: must(Open(t.TempDir(), "", "")), Source: "a", CAFile: file(t, root.Raw), Host: "plc", URI: "urn:plc"}
		wantRefusal(t, name, trust.Check(chain, now), "breaks the rules of X.509")
		if err := trust.Store.Accept("a", must(trust.Store.Pending("a"))); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, name, trust.Check(chain, now), "")
	}
}

func TestAnyDamageToACertificateGivesAnErrorOrADescription(t *testing.T) {
	der := nonconforming(issue("root", true, nil))["a repeated extension"]
	for i := range der {
		if _, err := ParseChain(der[:i]); err == nil {
			t.Fatalf("the first %d bytes count as a certificate", i)
		}
		for _, b := range []byte{0, 0x1b, 0x30, 0xff} {
			damaged := slices.Clone(der)
			damaged[i] = b
			if chain, err := ParseChain(damaged); err == nil && strings.Contains(Describe(chain[0]).Subject, "\x1b") {
				t.Fatalf("byte %d gave %+v", i, Describe(chain[0]))
			}
		}
	}
}

func TestCAVouchesOnlyForAKeyThatMaySignAndEncrypt(t *testing.T) {
	root := issue("root", true, nil)
	trust := Trust{CAFile: file(t, root.Raw), Host: "plc", URI: "urn:plc"}
	for usage, reason := range map[x509.KeyUsage]string{
		0: "",
		x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment:  "",
		x509.KeyUsageDigitalSignature | x509.KeyUsageDataEncipherment: "",
		x509.KeyUsageDigitalSignature:                                 "key usage",
		x509.KeyUsageKeyEncipherment:                                  "key usage",
		x509.KeyUsageCertSign:                                         "key usage",
	} {
		der := reissue(issue("plc", false, root), root, func(c *x509.Certificate) { c.KeyUsage = usage })
		wantRefusal(t, "", trust.Check(must(ParseChain(der)), now), reason)
	}
}

// revoke makes a list of version 1 that is past its next update.
func revoke(issuer *x509.Certificate, key *rsa.PrivateKey, revoked ...*x509.Certificate) []byte {
	var list revocationList
	list.SignatureAlgorithm = pkix.AlgorithmIdentifier{Algorithm: []int{1, 2, 840, 113549, 1, 1, 11}, Parameters: asn1.NullRawValue}
	body := &list.TBSCertList
	body.Signature, body.Issuer = list.SignatureAlgorithm, issuer.Subject.ToRDNSequence()
	body.ThisUpdate, body.NextUpdate = now.AddDate(0, -2, 0), now.AddDate(0, -1, 0)
	for _, c := range revoked {
		body.RevokedCertificates = append(body.RevokedCertificates, pkix.RevokedCertificate{SerialNumber: c.SerialNumber, RevocationTime: now})
	}
	sum := sha256.Sum256(must(asn1.Marshal(*body)))
	signature := must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:]))
	list.SignatureValue = asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	return must(asn1.Marshal(list))
}

func TestRevocationListsInTheCAFileCount(t *testing.T) {
	root := issue("root", true, nil)
	middle := issue("middle", true, root)
	leaf := issue("plc", false, middle)
	ca, byMiddle := armour("CERTIFICATE", root.Raw), revoke(middle, testKey, leaf)
	text := armour("X509 CRL", byMiddle)
	windows := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	const revoked = `"CN=plc" has been revoked`
	for name, c := range map[string]struct{ file, reason string }{
		"no list":                  {file(t, []byte("0 comment\n"), ca), ""},
		"another certificate":      {file(t, ca, revoke(middle, testKey, issue("other", false, middle))), ""},
		"another CA's list":        {file(t, ca, revoke(root, testKey, leaf)), ""},
		"PEM":                      {file(t, ca, text), revoked},
		"DER":                      {file(t, root.Raw, byMiddle), revoked},
		"PEM, then DER":            {file(t, ca, byMiddle), revoked},
		"DER, then PEM":            {file(t, byMiddle, ca), revoked},
		"two files from Notepad":   {file(t, windows(ca), windows(text)), revoked},
		"the issuer":               {file(t, ca, revoke(root, testKey, middle)), `"CN=middle" has been revoked`},
		"the issuer, in the file":  {file(t, ca, middle.Raw, revoke(root, testKey, middle)), `"CN=middle" has been revoked`},
		"a wrong signature":        {file(t, ca, revoke(middle, must(rsa.GenerateKey(rand.Reader, 1024)))), "wasn't signed"},
		"a list that is cut short": {file(t, ca, byMiddle[:100]), "cut short"},
		"a damaged block":          {file(t, text[:100], []byte("\n"), ca), "is damaged"},
		"a list in UTF-16":         {file(t, ca, bytes.Join(bytes.Split(text, nil), []byte{0})), "UTF-16"},
		"only a list":              {file(t, text), "holds no certificate"},
	} {
		err := Trust{CAFile: c.file, Host: "plc", URI: "urn:plc"}.Check([]*x509.Certificate{leaf, middle}, now)
		wantRefusal(t, name, err, c.reason)
		if c.reason == revoked && err != nil && strings.Contains(err.Error(), "trust accept") {
			t.Errorf("%s: the advice is to accept it: %v", name, err)
		}
	}
}
