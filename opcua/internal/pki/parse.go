package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net/url"
	"strings"
)

// maxChain is far more issuers than a certificate has.
const maxChain = 16

var oidSubjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// ParseChain reads a certificate in DER, and as many of the issuers after it as can be read.
//
// PLCs make certificates that break the rules of X.509, with _ in a PrintableString or an extension
// given twice. Such a one has only its bytes, its key, and what describes it to a person. That is
// enough to accept or pin it, and no CA can vouch for it.
func ParseChain(der []byte) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	err := errors.New("there is no certificate")
	for _, element := range elements(der, maxChain) {
		var c *x509.Certificate
		if c, err = x509.ParseCertificate(element.FullBytes); err != nil {
			c = parseNonconforming(element)
		}
		if c == nil {
			break
		}
		chain = append(chain, c)
	}
	if chain == nil {
		return nil, err
	}
	return chain, nil
}

// parseNonconforming returns nil unless it finds an RSA key where RFC 5280, section 4.1, puts it.
func parseNonconforming(certificate asn1.RawValue) *x509.Certificate {
	const issuer, validity, subject, publicKey = 2, 3, 4, 5
	fields := children(child(certificate, 0))
	if len(fields) > 0 && fields[0].Class == asn1.ClassContextSpecific { // the version is optional
		fields = fields[1:]
	}
	if len(fields) <= publicKey {
		return nil
	}
	var bits asn1.BitString
	decode(child(fields[publicKey], 1), &bits)
	key, err := x509.ParsePKCS1PublicKey(bits.Bytes)
	if err != nil {
		return nil
	}
	c := &x509.Certificate{
		Raw: certificate.FullBytes, PublicKey: key, PublicKeyAlgorithm: x509.RSA,
		Issuer: parseName(fields[issuer]), Subject: parseName(fields[subject]),
	}
	decode(child(fields[validity], 0), &c.NotBefore)
	decode(child(fields[validity], 1), &c.NotAfter)
	for _, extension := range children(child(fields[len(fields)-1], 0)) {
		var id asn1.ObjectIdentifier
		decode(child(extension, 0), &id)
		if parts := children(extension); id.Equal(oidSubjectAltName) {
			addAltNames(c, child(parts[len(parts)-1], 0))
		}
	}
	return c
}

func parseName(raw asn1.RawValue) (name pkix.Name) {
	var sequence pkix.RDNSequence
	for _, set := range children(raw) {
		for _, pair := range children(set) {
			attribute := pkix.AttributeTypeAndValue{Value: strings.ToValidUTF8(string(child(pair, 1).Bytes), "?")}
			decode(child(pair, 0), &attribute.Type)
			sequence = append(sequence, pkix.RelativeDistinguishedNameSET{attribute})
		}
	}
	name.FillFromRDNSequence(&sequence)
	return name
}

func addAltNames(c *x509.Certificate, names asn1.RawValue) {
	const dnsName, uri, ipAddress = 2, 6, 7
	for _, name := range children(names) {
		switch name.Tag {
		case dnsName:
			c.DNSNames = append(c.DNSNames, string(name.Bytes))
		case uri:
			c.URIs = append(c.URIs, &url.URL{Opaque: string(name.Bytes)})
		case ipAddress:
			c.IPAddresses = append(c.IPAddresses, name.Bytes)
		}
	}
}

// elements splits DER into its first few elements, and stops at what isn't one.
func elements(der []byte, most int) (found []asn1.RawValue) {
	for len(found) < most {
		var element asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &element); err != nil {
			break
		}
		found = append(found, element)
	}
	return found
}

// children's limit bounds the work on what a server sends before it is trusted.
func children(parent asn1.RawValue) []asn1.RawValue { return elements(parent.Bytes, 64) }

// child is empty if there is no such element.
func child(parent asn1.RawValue, index int) asn1.RawValue {
	if found := elements(parent.Bytes, index+1); len(found) > index {
		return found[index]
	}
	return asn1.RawValue{}
}

// decode leaves into as it is if the element is malformed.
func decode(element asn1.RawValue, into any) { _, _ = asn1.Unmarshal(element.FullBytes, into) }
