package srp

import (
	"errors"
	"fmt"

	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/internal/rdma"
)

const descriptorFormats = iu.SupportsDirect | iu.SupportsIndirect

// attempt is a login on its way through the checks, with what they have found so far.
type attempt struct {
	peer     rdma.Peer
	listener string
	request  iu.LoginReq
	key      nexusKey
	target   *target
	rule     *Rule
}

// refusal is why a login fails, for the host and for the operator.
type refusal struct {
	reason iu.RejectReason
	cause  string
	detail string
}

func refuse(reason iu.RejectReason, cause, format string, args ...any) *refusal {
	return &refusal{reason, cause, fmt.Sprintf(format, args...)}
}

func (s *Server) login(r rdma.Request, listener string) {
	s.changing.Lock()
	defer s.changing.Unlock()
	a := &attempt{peer: r.Peer(), listener: listener}
	refused := s.check(a, r.PrivateData())
	if refused == nil {
		refused = s.accept(a, r)
	}
	if refused == nil {
		return
	}
	record := Refusal{Cause: refused.cause, Detail: refused.detail}
	if a.key.initiator != (iu.PortID{}) {
		record.PortID = a.key.initiator.String()
	}
	if a.target != nil {
		record.Target = a.target.Name
	}
	s.recordRefusal(a.peer, record)
	r.Reject(iu.LoginRej{Tag: a.request.Tag, Reason: refused.reason, Formats: descriptorFormats}.Append(nil))
}

// check decides whether the host may log in. It ignores the formats that the
// login requires, since we take all that exist and iPXE sends the field garbled.
func (s *Server) check(a *attempt, privateData []byte) *refusal {
	var err error
	if a.request, err = iu.ParseLoginReq(privateData, a.peer.Native()); err != nil {
		return refuse(iu.RejectUnspecified, causeBadLogin, "it is not an SRP login: %v", err)
	}
	req := &a.request
	a.key = nexusKey{initiator: req.Initiator, target: req.Target, host: hostOf(a.peer)}
	if s.targets[req.Target] == nil && s.targets[swapped(req.Target)] != nil { // revision 10
		a.key.initiator, a.key.target = swapped(req.Initiator), swapped(req.Target)
	}
	if a.target = s.targets[a.key.target]; a.target != nil {
		a.rule = a.target.ruleFor(a.peer, a.key.initiator)
	}

	switch {
	case s.closed:
		return refuse(iu.RejectNoResources, causeShuttingDown, "the server is shutting down")
	case a.target == nil:
		ext, guid := req.Target.Halves()
		return refuse(iu.RejectNexus, causeUnknownTarget, "no target has id_ext=%016x,ioc_guid=%016x", ext, guid)
	case a.rule == nil:
		return refuse(iu.RejectNexus, causeAccessDenied, "no initiator block matches; to allow this host, add one with %s", allowingLine(a.peer))
	case req.MaxITLength > MaxIULength:
		return refuse(iu.RejectITLength, causeIULength, "it wants to send requests of %d bytes and the limit is %d; log in with max_it_iu_size=%[2]d",
			req.MaxITLength, MaxIULength)
	case req.MaxITLength < minIULength:
		return refuse(iu.RejectUnspecified, causeIULength, "its requests of %d bytes cannot hold a command, which needs %d", req.MaxITLength, minIULength)
	case req.Channel != iu.SingleChannel && req.Channel != iu.MultipleChannels:
		return refuse(iu.RejectUnspecified, causeBadLogin, "its multichannel action %d is reserved", req.Channel)
	}
	return nil
}

func (s *Server) accept(a *attempt, r rdma.Request) *refusal {
	req := &a.request
	rsp := iu.LoginRsp{
		Tag: req.Tag, Credits: Credits, MaxITLength: req.MaxITLength, MaxTILength: responseLength,
		Formats: descriptorFormats, Channel: s.dealWithEarlierChannels(a),
		Immediate: req.Immediate && req.ImmediateOffset >= minImmediateOffset && uint32(req.ImmediateOffset) < req.MaxITLength,
	}
	if refused := s.checkChannelLimits(a.key.host); refused != nil {
		return refused
	}
	const messages = Credits + spareMessages
	conn, err := r.Accept(rdma.Params{Receives: messages, ReceiveSize: int(req.MaxITLength), Sends: messages, SendSize: responseLength}, rsp.Append(nil))
	if err != nil {
		return refuse(iu.RejectNoResources, causeNoResources, "%v", err)
	}
	c := newChannel(s, conn)
	if rsp.Immediate {
		c.immediateOffset = int(req.ImmediateOffset)
	}
	s.join(c, a)
	s.running.Add(1) // until the channel has stopped, on whichever goroutine
	go c.run()
	return nil
}

// dealWithEarlierChannels ends the nexus's channels for a single-channel login. When it
// returns, their RDMA has stopped and each disk is fenced against their running writes.
func (s *Server) dealWithEarlierChannels(a *attempt) (result byte) {
	earlier := s.channelsOf(a.key)
	switch {
	case len(earlier) == 0:
		return iu.NoEarlierChannel
	case a.request.Channel == iu.MultipleChannels:
		return iu.EarlierKept
	}
	// They get no grace: a host logs in anew because they are dead.
	logOut(earlier, farewell{reason: iu.LogoutReplaced, cause: errors.New("a new login replaced it")})
	return iu.EarlierEnded
}

func (s *Server) checkChannelLimits(host rdma.Peer) *refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.hostChannels[host] >= s.limits.ChannelsPerHost:
		return refuse(iu.RejectChannelLimit, causeChannelLimit, "this host has reached the limit of %d channels", s.limits.ChannelsPerHost)
	case s.channels >= s.limits.Channels:
		return refuse(iu.RejectChannelLimit, causeChannelLimit, "the server has reached its limit of %d channels", s.limits.Channels)
	}
	return nil
}
