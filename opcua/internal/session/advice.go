package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/internal/channel"
	"github.com/uabridge/uabridge/opcua/internal/pki"
)

// ErrCreate marks what went wrong when the server was asked for a new session.
var ErrCreate = errors.New("create a session")

// RejectedError means that the server doesn't, or seems not to, trust our certificate.
type RejectedError struct {
	Certificate *pki.Certificate // ours
	Err         error
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("the server doesn't seem to trust our certificate (%s, SHA-1 %s): %v. "+
		"Trust it on the server, where it may be listed as rejected; `uabridge trust export FILE` writes it out. "+
		"If it is trusted there already, check the server's clock", e.Certificate.Name, e.Certificate.SHA1, e.Err)
}

func (e *RejectedError) Unwrap() error { return e.Err }

// statusOf returns the server's reason for refusing a request or the connection, or 0.
func statusOf(err error) ua.StatusCode {
	if refusal, ok := errors.AsType[*channel.Refusal](err); ok {
		return refusal.Status
	}
	status, _ := errors.AsType[ua.StatusCode](err)
	return status
}

// busy reports whether a refusal is about the server's present state and not about the request.
func busy(status ua.StatusCode) bool {
	switch status {
	case ua.StatusBadTCPServerTooBusy, ua.StatusBadTCPNotEnoughResources, ua.StatusBadMaxConnectionsReached,
		ua.StatusBadServerHalted, ua.StatusBadShutdown, ua.StatusBadServerNotConnected, ua.StatusBadOutOfMemory,
		ua.StatusBadResourceUnavailable, ua.StatusBadTimeout:
		return true
	}
	return false
}

// explain adds what to do next to a failure to reach the server.
func (t target) explain(ctx context.Context, err error) error {
	_, unknownHost := errors.AsType[*net.DNSError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	undialled := operation != nil && operation.Op == "dial"
	unanswered := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, channel.ErrDropped)
	switch status := statusOf(err); {
	case errors.Is(ctx.Err(), context.Canceled):
		return err
	case unknownHost:
		return fmt.Errorf("the host %s is unknown (%w). Check its spelling, or use its IP address", t.host, err)
	case t.worked && (undialled || unanswered):
		if undialled {
			err = operation.Err
		}
		return fmt.Errorf("%s worked before, and now can't be reached (%w). Check that the server runs and has a "+
			"connection free, and the network to it", t.address, err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("nothing listens at %s (%w). Check the port, usually 4840, and that the OPC UA server "+
			"is enabled and running", t.address, syscall.ECONNREFUSED)
	case undialled:
		return fmt.Errorf("can't reach %s (%w). Check the address, the cable and any firewall", t.address, operation.Err)
	case errors.Is(err, channel.ErrNotOPCUA):
		return fmt.Errorf("%s is not an OPC UA server (%w). Check the port, usually 4840", t.address, err)
	case unanswered:
		return fmt.Errorf("%s: %w. Check that this is the OPC UA port, and that the server is running "+
			"and has a connection free", t.address, err)
	case status == ua.StatusBadTCPEndpointURLInvalid:
		return fmt.Errorf("%w. Write the endpoint as the server's own settings show it, with its path", err)
	case status == ua.StatusBadTooManySessions:
		return fmt.Errorf("the server has no session free: %w. Close another client, raise the server's limit, "+
			"or wait for an abandoned session to time out", err)
	case busy(status):
		return fmt.Errorf("the server is busy, starting or stopping: %w. If this lasts, close other clients", err)
	}
	return err
}

// explain adds what to do next to a failure to open a channel or create a session.
func (o *opener) explain(ctx context.Context, err error) error {
	if o.own != nil && rejectsCertificate(err) {
		return &RejectedError{pki.Describe(o.own.Certificate), err}
	}
	return o.target.explain(ctx, err)
}

func rejectsCertificate(err error) bool {
	switch statusOf(err) {
	case ua.StatusBadSecurityChecksFailed, ua.StatusBadCertificateUntrusted, ua.StatusBadCertificateInvalid,
		ua.StatusBadCertificateTimeInvalid, ua.StatusBadCertificateIssuerTimeInvalid,
		ua.StatusBadCertificateHostNameInvalid, ua.StatusBadCertificateURIInvalid,
		ua.StatusBadCertificateUseNotAllowed, ua.StatusBadCertificateIssuerUseNotAllowed,
		ua.StatusBadCertificateRevocationUnknown, ua.StatusBadCertificateIssuerRevocationUnknown,
		ua.StatusBadCertificateRevoked, ua.StatusBadCertificateIssuerRevoked,
		ua.StatusBadCertificateChainIncomplete, ua.StatusBadCertificatePolicyCheckFailed:
		return true
	}
	// Many servers just hang up on a certificate that they don't know.
	return errors.Is(err, channel.ErrHandshake) && errors.Is(err, channel.ErrDropped)
}

// explainLogin adds what to do next to a failure to activate a session.
func (o *opener) explainLogin(ctx context.Context, err error) error {
	switch statusOf(err) {
	case ua.StatusBadUserAccessDenied, ua.StatusBadIdentityTokenRejected, ua.StatusBadIdentityTokenInvalid,
		ua.StatusBadUserSignatureInvalid:
	default:
		return o.explain(ctx, fmt.Errorf("activate the session: %w", err))
	}
	switch o.userType() {
	case ua.UserTokenTypeUserName:
		if len(o.Password) > maxLegacyPassword {
			err = fmt.Errorf("%w. It may take only passwords of up to %d bytes", err, maxLegacyPassword)
		}
		return fmt.Errorf("the server refused the user %q: %w. Check the username and password, "+
			"and that this user may use OPC UA", o.Username, err)
	case ua.UserTokenTypeCertificate:
		return fmt.Errorf("the server refused the user certificate (SHA-1 %s): %w. Add it to the server's users",
			pki.Describe(o.user.Certificate).SHA1, err)
	default:
		return fmt.Errorf("the server refused an anonymous user: %w. Give the source a username and password", err)
	}
}
