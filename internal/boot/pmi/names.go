package pmi

import (
	"maps"
	"strconv"
	"strings"
	"sync"
)

// Names holds what MPI_Publish_name publishes. A job shares it with those that it spawns.
// Any goroutine may call it.
type Names struct {
	mu    sync.Mutex
	ports map[string]string // by service
}

func (n *Names) serve(request message) (reply string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	action, service := strings.TrimSuffix(request["cmd"], "_name"), request["service"]
	port, known := n.ports[service]
	reply = action + "_result rc=0 info=ok"
	switch {
	case action == "publish" && known:
		return "publish_result rc=1 msg=already_published"
	case action == "publish":
		n.ports[service] = request["port"]
	case !known:
		return action + "_result rc=1 msg=service_not_found"
	case action == "lookup":
		reply += " port=" + port
	default:
		delete(n.ports, service)
	}
	return reply
}

func (n *Names) lookup(service string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ports[service]
}

// Outcome reports whether a spawn has been decided, and if so whether its job is kept.
func (n *Names) Outcome(id string) (decided, isKept bool) {
	outcome := n.lookup(spawnPrefix(id) + outcomeTopic)
	return outcome != "", outcome == kept
}

// CallOff tells the parent why a spawn has failed, unless it has been decided.
func (n *Names) CallOff(id string, code int, reason string) {
	n.serve(message{"cmd": "publish_name", "service": spawnPrefix(id) + outcomeTopic, "port": offOutcome(code, reason)})
}

// Forget drops the names of a spawn whose job has ended, but for the outcome, which the parent may yet read.
func (n *Names) Forget(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	prefix := spawnPrefix(id)
	maps.DeleteFunc(n.ports, func(service, _ string) bool {
		topic, ok := strings.CutPrefix(service, prefix)
		return ok && topic != outcomeTopic
	})
}

// AllowSpawn has start called for each request to spawn, under the server's lock. It must
// not block, and reports a failure through Names.CallOff. Call it before any rank is served.
func (s *Server) AllowSpawn(start func(rank int, id string, command Command)) {
	s.onSpawn, s.values[spawnKey] = start, spawnVersion
}

func (s *Server) serveSpawn(rank int, id string) (reply string) {
	request, _ := assemble(spawnPrefix(id)+requestTopic, func(service string) (string, error) { return s.Names.lookup(service), nil })
	words := strings.Split(string(request), "\x00")
	ranks, _ := strconv.Atoi(words[0])
	if s.onSpawn == nil || len(words) < 3 || ranks < 1 {
		return "spawn_result rc=1 msg=not_taken"
	}
	s.onSpawn(rank, id, Command{ranks, words[1], words[2:]})
	return "spawn_result rc=0"
}

// JobID returns what a rank has passed to NameJob, or 0.
func (s *Server) JobID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, _ := strconv.ParseUint(s.values[jobKey], 10, 64)
	return id
}
