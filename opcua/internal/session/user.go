package session

import (
	"cmp"
	"crypto/rsa"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
)

// maxLegacyPassword is the most that OPC UA 1.05 allows in the format that we encrypt a password in.
// Earlier versions set no limit, so a longer one is still tried.
const maxLegacyPassword = 64

// login is the server's rule for our kind of user.
type login struct {
	ID     string `json:"id"`
	Policy string `json:"policy"` // that encrypts the password, or signs for the user certificate
}

func (o *Options) userType() ua.UserTokenType {
	switch {
	case o.UserCertificate != "":
		return ua.UserTokenTypeCertificate
	case o.Username != "":
		return ua.UserTokenTypeUserName
	}
	return ua.UserTokenTypeAnonymous
}

// chooseLogin picks the strongest of an endpoint's rules for our kind of user.
func (o *opener) chooseLogin(offer *ua.EndpointDescription) (login, error) {
	kind := o.userType()
	best, bestRank := login{}, -1
	for _, rule := range offer.UserIdentityTokens {
		policy := cmp.Or(rule.SecurityPolicyURI, offer.SecurityPolicyURI)
		if kind == ua.UserTokenTypeAnonymous {
			policy = ua.SecurityPolicyURINone
		}
		if rank := slices.Index(policies, policy); rule.TokenType == kind && rank > bestRank {
			best, bestRank = login{rule.PolicyID, policy}, rank
		}
	}
	offered := cmp.Or(strings.Join(users(offer), ", "), "none")
	switch {
	case bestRank >= 0:
		return best, o.checkLogin(best)
	case kind != ua.UserTokenTypeAnonymous:
		return best, fmt.Errorf("the server has no %s login that uabridge can use on this endpoint (its logins: %s). "+
			"Enable one on the server, or change the source's user", userNames[kind], offered)
	case len(offer.UserIdentityTokens) > 0:
		return best, fmt.Errorf("the server admits no anonymous user (its logins: %s). "+
			"Give the source a username and password, or a user certificate", offered)
	}
	return login{Policy: ua.SecurityPolicyURINone}, nil
}

// checkLogin refuses a rule that would give less protection than the options ask for.
func (o *opener) checkLogin(l login) error {
	if l.Policy != ua.SecurityPolicyURINone {
		return nil
	}
	switch {
	case o.user != nil:
		return errors.New("the server names no way to sign for a user certificate on this endpoint. Use a secured one")
	case o.userType() == ua.UserTokenTypeUserName:
		return o.checkPlainPassword()
	}
	return nil
}

// identify puts the user into a request, with proofs that are bound to the server's certificate and nonce.
func (o *opener) identify(request *ua.ActivateSessionRequest, l login, serverCertificate, nonce []byte) (err error) {
	var token any
	switch o.userType() {
	case ua.UserTokenTypeUserName:
		token, err = o.passwordToken(l, nonce)
	case ua.UserTokenTypeCertificate:
		token = &ua.X509IdentityToken{PolicyID: l.ID, CertificateData: o.user.Certificate.Raw}
		request.UserTokenSignature, err = sign(l.Policy, o.user.Key, serverCertificate, nonce)
	default:
		token = &ua.AnonymousIdentityToken{PolicyID: l.ID}
	}
	request.UserIdentityToken = ua.NewExtensionObject(token)
	return err
}

func (o *opener) passwordToken(l login, nonce []byte) (*ua.UserNameIdentityToken, error) {
	token := &ua.UserNameIdentityToken{PolicyID: l.ID, UserName: o.Username, Password: []byte(o.Password)}
	if l.Policy == ua.SecurityPolicyURINone {
		return token, nil
	}
	cipher, err := o.serverCipher(l.Policy)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(o.Password)+len(nonce)))
	token.EncryptionAlgorithm = cipher.EncryptionURI()
	token.Password, err = cipher.Encrypt(slices.Concat(length, token.Password, nonce))
	return token, err
}

// serverCipher encrypts for the server and checks its signatures.
func (o *opener) serverCipher(policy string) (channel.Cipher, error) {
	key, ok := o.chain[0].PublicKey.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("the server's certificate has no RSA key")
	}
	return channel.Asymmetric(policy, nil, key)
}

// sign proves that we hold a key, to the holder of one certificate and for one nonce.
func sign(policy string, key *rsa.PrivateKey, certificate, nonce []byte) (*ua.SignatureData, error) {
	cipher, err := channel.Asymmetric(policy, key, nil)
	if err != nil {
		return nil, err
	}
	signature, err := cipher.Signature(slices.Concat(certificate, nonce))
	return &ua.SignatureData{Algorithm: cipher.SignatureURI(), Signature: signature}, err
}
