package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/pki"
	"github.com/uabridge/uabridge/opcua/term"
)

// policies are those that we speak, weakest first. Those before firstCurrent are used only when named.
var policies = []string{
	ua.SecurityPolicyURINone,
	ua.SecurityPolicyURIBasic128Rsa15,
	ua.SecurityPolicyURIBasic256,
	ua.SecurityPolicyURIBasic256Sha256,
	ua.SecurityPolicyURIAes128Sha256RsaOaep,
	ua.SecurityPolicyURIAes256Sha256RsaPss,
}

const firstCurrent = 3

var modeNames = map[ua.MessageSecurityMode]string{
	ua.MessageSecurityModeNone:           "none",
	ua.MessageSecurityModeSign:           "sign",
	ua.MessageSecurityModeSignAndEncrypt: "sign_and_encrypt",
}

var userNames = map[ua.UserTokenType]string{
	ua.UserTokenTypeAnonymous:   "anonymous",
	ua.UserTokenTypeUserName:    "password",
	ua.UserTokenTypeCertificate: "certificate",
	ua.UserTokenTypeIssuedToken: "issued_token",
}

// Endpoint is one way to connect that a server offers. Its text is safe to print.
type Endpoint struct {
	URL         string           `json:"url"`
	ServerName  string           `json:"server_name"`
	Policy      string           `json:"policy"` // "none" or a name such as Basic256Sha256, as Options.Security takes it
	Mode        string           `json:"mode"`   // "none", "sign" or "sign_and_encrypt"
	Users       []string         `json:"users"`  // of "anonymous", "password", "certificate" and "issued_token"
	Supported   bool             `json:"supported"`
	Deprecated  bool             `json:"deprecated"`
	Certificate *pki.Certificate `json:"certificate"` // nil if the server shows none that can be read
}

// Endpoints returns what a server offers, best first: the current policies, then the deprecated
// ones, None, and what we don't speak. Nothing in the answer is authenticated.
func Endpoints(ctx context.Context, endpoint string) ([]Endpoint, error) {
	target, err := parseTarget(endpoint)
	if err != nil {
		return nil, err
	}
	offers, err := target.discover(ctx)
	if err != nil {
		return nil, err
	}
	endpoints := make([]Endpoint, len(offers))
	for i, offer := range ranked(offers) {
		endpoints[i] = describe(offer)
	}
	return endpoints, nil
}

// ServerCertificate returns the certificate that Open would have to trust, without connecting further.
func ServerCertificate(ctx context.Context, options Options) (*pki.Certificate, error) {
	o := opener{Options: options}
	if err := o.findTarget(); err != nil {
		return nil, err
	}
	defer o.target.leave()
	if err := o.chooseEndpoint(ctx, nil); err != nil {
		return nil, err
	}
	if err := o.parseServerCertificate(); err != nil {
		return nil, err
	}
	return pki.Describe(o.chain[0]), nil
}

func describe(offer *ua.EndpointDescription) Endpoint {
	e := Endpoint{
		URL:        term.Safe(offer.EndpointURL),
		ServerName: term.Safe(offer.Server.ApplicationName.Text),
		Policy:     policyName(offer.SecurityPolicyURI),
		Mode:       modeNames[offer.SecurityMode],
		Users:      users(offer),
		Supported:  strength(offer) > 0,
		Deprecated: deprecated(offer.SecurityPolicyURI),
	}
	if chain, err := pki.ParseChain(offer.ServerCertificate); err == nil {
		e.Certificate = pki.Describe(chain[0])
	}
	return e
}

func users(offer *ua.EndpointDescription) []string {
	names := []string{}
	for _, policy := range offer.UserIdentityTokens {
		if name := userNames[policy.TokenType]; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func policyName(uri string) string {
	if uri == ua.SecurityPolicyURINone {
		return "none"
	}
	return term.Safe(strings.TrimPrefix(uri, ua.SecurityPolicyURIPrefix))
}

func deprecated(policy string) bool {
	return slices.Contains(policies[1:firstCurrent], policy)
}

// strength orders endpoints by our own judgement, not by the level that the server claims. It is 0
// for one that we can't use.
func strength(offer *ua.EndpointDescription) int {
	rank := slices.Index(policies, offer.SecurityPolicyURI)
	unsecured := offer.SecurityMode == ua.MessageSecurityModeNone
	if rank < 0 || modeNames[offer.SecurityMode] == "" || unsecured != (rank == 0) {
		return 0
	}
	score := 10*int(offer.SecurityMode) + rank
	if rank >= firstCurrent {
		score += 100
	}
	return score
}

// ranked sorts offers in place, strongest first.
func ranked(offers []*ua.EndpointDescription) []*ua.EndpointDescription {
	slices.SortStableFunc(offers, func(a, b *ua.EndpointDescription) int { return cmp.Compare(strength(b), strength(a)) })
	return offers
}

// security is what the options ask for. A zero field means the strongest.
type security struct {
	policy string
	mode   ua.MessageSecurityMode
}

func parseSecurity(policyText, mode string) (security, error) {
	plain := func(name string) string {
		name = strings.TrimPrefix(name, ua.SecurityPolicyURIPrefix)
		return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
	}
	var w security
	var names []string
	for _, policy := range policies {
		names = append(names, policyName(policy))
		if plain(policy) == plain(policyText) {
			w.policy = policy
		}
	}
	for known, name := range modeNames {
		if plain(name) == plain(mode) {
			w.mode = known
		}
	}
	switch {
	case policyText != "" && w.policy == "":
		return w, fmt.Errorf("the security %q is unknown: use one of %s", policyText, strings.Join(names, ", "))
	case mode != "" && w.mode == 0:
		return w, fmt.Errorf("the mode %q is unknown: use sign or sign_and_encrypt", mode)
	case mode != "" && (w.mode == ua.MessageSecurityModeNone) != (w.policy == ua.SecurityPolicyURINone):
		return w, fmt.Errorf("the mode %q doesn't go with the security %q: leave the mode out", mode, policyText)
	}
	return w, nil
}

func (w security) allows(offer *ua.EndpointDescription) bool {
	if strength(offer) == 0 || w.mode != 0 && w.mode != offer.SecurityMode {
		return false
	}
	if w.policy == "" {
		return slices.Contains(policies[firstCurrent:], offer.SecurityPolicyURI)
	}
	return w.policy == offer.SecurityPolicyURI
}

// choose returns the strongest offer that the wanted security allows. Among equals, it takes one that admits
// our kind of user, then one that encrypts our password, and then one for the address that we dial.
func (w security) choose(offers []*ua.EndpointDescription, user ua.UserTokenType, address string) (*ua.EndpointDescription, error) {
	var best *ua.EndpointDescription
	var bestScore int
	for _, offer := range offers {
		score := 8 * strength(offer)
		if slices.Contains(users(offer), userNames[user]) {
			score += 4
		}
		if user == ua.UserTokenTypeUserName && encryptsPassword(offer) {
			score += 2
		}
		if own, err := parseTarget(offer.EndpointURL); err == nil && strings.EqualFold(own.address, address) {
			score++
		}
		if w.allows(offer) && score > bestScore {
			best, bestScore = offer, score
		}
	}
	if best == nil {
		return nil, w.unmet(ranked(offers))
	}
	return best, nil
}

// unmet explains why none of the ranked offers will do.
func (w security) unmet(offers []*ua.EndpointDescription) error {
	var list []string
	for _, offer := range offers[:min(len(offers), 20)] {
		name := policyName(offer.SecurityPolicyURI)
		if offer.SecurityMode != ua.MessageSecurityModeNone {
			name += " (" + modeNames[offer.SecurityMode] + ")"
		}
		list = append(list, name)
	}
	offered, best := strings.Join(slices.Compact(list), ", "), offers[0]
	switch {
	case strength(best) == 0:
		return fmt.Errorf("the server offers only %s, which uabridge doesn't speak. Enable Basic256Sha256 on it", offered)
	case w != security{}:
		return fmt.Errorf("the server doesn't offer the configured security; it offers %s. "+
			"Enable it on the server, or change the source's security and mode", offered)
	case deprecated(best.SecurityPolicyURI):
		return fmt.Errorf("the server offers no current security policy, only %s. Enable Basic256Sha256 on it, "+
			"or allow the deprecated policy with `security: %s`", offered, policyName(best.SecurityPolicyURI))
	default:
		return fmt.Errorf("the server offers no security that uabridge can use, only %s. Enable Basic256Sha256 on it, "+
			"or write `security: none` for this source (`--security none` for an endpoint) to connect unprotected", offered)
	}
}
