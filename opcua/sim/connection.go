package sim

import (
	"net"
	"reflect"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/uabridge/uabridge/opcua/sim/internal/transport"
)

type connection struct {
	*transport.Conn
	closed chan struct{}
}

// A call is a request on its way to an answer.
type call struct {
	conn    *connection
	id      uint32
	header  *ua.ResponseHeader
	session *session // nil until the request's token is checked
	written []write  // for the hook
}

func (c *call) send(response ua.Response) { c.conn.Send(c.id, response) }

func (c *call) fault(status ua.StatusCode) ua.Response {
	c.header.ServiceResult = status
	return &ua.ServiceFault{ResponseHeader: c.header}
}

// refuseCount is the fault for a request of n operations, or nil if n is fine.
func (c *call) refuseCount(n, limit int) ua.Response {
	switch {
	case n == 0:
		return c.fault(ua.StatusBadNothingToDo)
	case exceeds(n, limit):
		return c.fault(ua.StatusBadTooManyOperations)
	}
	return nil
}

// each gives the results of a request's operations.
func each[Operation, Result any](operations []Operation, do func(Operation) Result) []Result {
	results := make([]Result, len(operations))
	for i, operation := range operations {
		results[i] = do(operation)
	}
	return results
}

func (s *Server) connect(tcp *net.TCPConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Connections++
	c := &connection{closed: make(chan struct{})}
	c.Conn = transport.New(tcp, transport.Options{
		ChannelID: uint32(s.next()), ChunkSize: uint32(s.options.ChunkSize), Hello: s.admitHello, Open: s.admitChannel,
	})
	if s.listener == nil {
		c.Close()
		return
	}
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.Serve(func(id uint32, request ua.Request) { s.serve(&call{conn: c, id: id}, request) })
		s.mu.Lock()
		defer s.mu.Unlock()
		s.disconnect(c)
	})
}

func (s *Server) disconnect(c *connection) {
	if _, open := s.connections[c]; !open {
		return
	}
	delete(s.connections, c)
	close(c.closed)
	c.Close()
	for _, session := range s.sessions {
		if session.conn == c {
			session.waiting = nil
		}
	}
}

func (s *Server) serve(c *call, request ua.Request) {
	service := strings.TrimSuffix(reflect.TypeOf(request).Elem().Name(), "Request")
	s.mu.Lock()
	s.stats.Requests[service]++
	delay, onRequest := s.faults.Delay[service], s.onRequest
	s.mu.Unlock()
	if onRequest != nil {
		onRequest(service)
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-c.conn.closed:
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	response := s.answer(c, service, request)
	if onWrite := s.onWrite; onWrite != nil && len(c.written) > 0 {
		s.mu.Unlock()
		for _, w := range c.written {
			onWrite(w.node, w.value)
		}
		s.mu.Lock()
	}
	if response != nil {
		c.send(response)
	}
}

// answer serves a request. It returns nil if the response comes later or never.
func (s *Server) answer(c *call, service string, request ua.Request) ua.Response {
	c.header = &ua.ResponseHeader{Timestamp: s.now(), RequestHandle: request.Header().RequestHandle, ServiceDiagnostics: &ua.DiagnosticInfo{}}
	switch _, open := s.connections[c.conn]; {
	case !open || s.faults.Ignore[service]:
		return nil
	case s.faults.HangUp[service]:
		s.disconnect(c.conn)
		return nil
	case s.faults.Refuse[service] != Good:
		return c.fault(ua.StatusCode(s.faults.Refuse[service]))
	}
	switch r := request.(type) {
	case *ua.GetEndpointsRequest:
		return &ua.GetEndpointsResponse{ResponseHeader: c.header, Endpoints: s.describeEndpoints()}
	case *ua.CreateSessionRequest:
		return s.createSession(c, r)
	}
	if c.session = s.sessions[request.Header().AuthenticationToken.String()]; c.session == nil {
		return c.fault(ua.StatusBadSessionIDInvalid)
	}
	if r, ok := request.(*ua.ActivateSessionRequest); ok {
		return s.activateSession(c, r)
	}
	if c.session.conn != c.conn {
		return c.fault(ua.StatusBadSecureChannelIDInvalid)
	}
	if r, ok := request.(*ua.CloseSessionRequest); ok {
		return s.closeSession(c, r)
	}
	if c.session.user == "" {
		return c.fault(ua.StatusBadSessionNotActivated)
	}
	c.session.used = time.Now()
	return s.answerInSession(c, request)
}

func (s *Server) answerInSession(c *call, request ua.Request) ua.Response {
	switch r := request.(type) {
	case *ua.ReadRequest:
		return s.read(c, r)
	case *ua.HistoryReadRequest:
		return s.readHistory(c, r)
	case *ua.WriteRequest:
		return s.write(c, r)
	case *ua.BrowseRequest:
		return s.browse(c, r)
	case *ua.BrowseNextRequest:
		return s.browseNext(c, r)
	case *ua.CallRequest:
		return s.callMethods(c, r)
	case *ua.PublishRequest:
		return s.publish(c, r)
	case *ua.RepublishRequest:
		return s.republish(c, r)
	default:
		return s.manageSubscriptions(c, request)
	}
}

func (s *Server) manageSubscriptions(c *call, request ua.Request) ua.Response {
	switch r := request.(type) {
	case *ua.CreateSubscriptionRequest:
		return s.createSubscription(c, r)
	case *ua.ModifySubscriptionRequest:
		return s.modifySubscription(c, r)
	case *ua.SetPublishingModeRequest:
		return s.setPublishingMode(c, r)
	case *ua.TransferSubscriptionsRequest:
		return s.transferSubscriptions(c, r)
	case *ua.DeleteSubscriptionsRequest:
		return s.deleteSubscriptions(c, r)
	case *ua.CreateMonitoredItemsRequest:
		return s.createItems(c, r)
	case *ua.ModifyMonitoredItemsRequest:
		return s.modifyItems(c, r)
	case *ua.DeleteMonitoredItemsRequest:
		return s.deleteItems(c, r)
	default:
		return c.fault(ua.StatusBadServiceUnsupported)
	}
}
