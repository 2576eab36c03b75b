package srp

import "errors"

// Evict logs out the sessions that match, and returns them once their channels have stopped.
// Their hosts may log in again. Match must not call the server.
func (s *Server) Evict(match func(Session) bool) (evicted []Session) {
	var channels []*channel
	s.mu.Lock()
	for _, ses := range s.sessions {
		if status := ses.status(); match(status) {
			evicted, channels = append(evicted, status), append(channels, ses.channels...)
		}
	}
	s.mu.Unlock()
	logOut(channels, farewell{cause: errors.New("it was evicted"), grace: logoutGrace})
	return evicted
}
