package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/pki"
)

// encryptsPassword reports whether an endpoint takes a password encrypted, in a way that we speak.
func encryptsPassword(offer *ua.EndpointDescription) bool {
	return strength(offer) > 0 && slices.ContainsFunc(offer.UserIdentityTokens, func(rule *ua.UserTokenPolicy) bool {
		policy := cmp.Or(rule.SecurityPolicyURI, offer.SecurityPolicyURI)
		return rule.TokenType == ua.UserTokenTypeUserName &&
			(offer.SecurityMode == ua.MessageSecurityModeSignAndEncrypt || slices.Contains(policies[1:], policy))
	})
}

// loadUnsecuredTrust finds out what protects a login under `security: none`. Anyone on the way can
// strike encryption from that list of endpoints, so an offer to encrypt is remembered.
func (o *opener) loadUnsecuredTrust() error {
	if o.Certificates == nil || o.userType() == ua.UserTokenTypeAnonymous {
		return nil
	}
	accepted, err := o.Certificates.Accepted(o.Name)
	if err != nil {
		return fmt.Errorf("read the accepted certificate: %w", err)
	}
	o.accepted = accepted != nil
	if o.userType() != ua.UserTokenTypeUserName {
		return nil
	}
	if o.encryptedBefore, err = pki.OfferedEncryption(o.Certificates, o.Name, o.target.address); err != nil {
		return err
	}
	if o.encryptsNow && !o.encryptedBefore {
		// A full disk is no reason to refuse an encrypted login, and the next connection tries again.
		if err := pki.RememberEncryption(o.Certificates, o.Name, o.target.address); err != nil {
			o.Log.Warn().Err(err).Msg("couldn't store that the server takes passwords encrypted")
		}
	}
	return nil
}

// checkPlainPassword says why a password mustn't go without an encryption of its own.
func (o *opener) checkPlainPassword() error {
	const wants = "the server wants the password unencrypted"
	switch {
	case o.offer.SecurityMode == ua.MessageSecurityModeSign:
		return errors.New(wants + ", and the mode sign doesn't hide it. " +
			"Use the mode sign_and_encrypt, enabling it on the server if need be")
	case o.secured():
		return nil
	case o.Fingerprint != "" || o.CAFile != "":
		return errors.New(wants + ", so the configured fingerprint or CA can't protect it. Remove `security: none` from the source")
	case o.encryptsNow:
		return errors.New(wants + " under `security: none`, and takes it encrypted on a secured endpoint. " +
			"Remove `security: none` from the source")
	case o.accepted:
		return fmt.Errorf(wants+", so the accepted certificate can't protect it. Remove `security: none` from the source, "+
			"or allow plain text with: uabridge trust remove %s", o.Name)
	case o.encryptedBefore:
		return fmt.Errorf(wants+", and offered to take it encrypted before. Another device may be posing as the server. "+
			"Only if you changed that on the server, run: uabridge trust remove %s", o.Name)
	}
	return nil
}
