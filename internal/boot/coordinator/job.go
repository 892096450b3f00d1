package coordinator

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
)

// Monitor is the job's end of the ranks' OOB channels.
type Monitor interface {
	Attach(rank int, send func(oob.Message))
	Handle(rank int, m oob.Message)
	Detach(rank int) (died bool)
	Ended(rank int)
	Lose(oob.Loss)
	Close() error
}

// job stands in for a launcher, in rank 0. It outlives the other ranks, as rankrun --keep-going does.
type job struct {
	members   map[int]*member
	pmi       *pmi.Server
	monitor   Monitor
	say       func(string)
	connected sync.WaitGroup
	closing   atomic.Bool // some rank has finalized
	ended     atomic.Bool // all have been told to end
}

func newJob(cfg Config, members map[int]*member) (_ *job, err error) {
	hosts, numbers := make([]int, cfg.Size), map[string]int{}
	for rank := range hosts {
		if _, known := numbers[members[rank].Host]; !known {
			numbers[members[rank].Host] = len(numbers)
		}
		hosts[rank] = numbers[members[rank].Host]
	}
	j := &job{members: members, pmi: pmi.NewServer(hosts), say: cfg.Say}
	if j.monitor, err = cfg.NewMonitor(func(reason string) { go j.end(encode(kindAbort, abort{1, reason})) }); err != nil {
		return nil, err
	}
	j.connected.Add(cfg.Size)
	for rank, m := range members {
		m.link.Post(oob.Message{Kind: kindStart})
		j.monitor.Attach(rank, m.link.Post)
	}
	return j, nil
}

func (j *job) ending() bool { return j.closing.Load() || j.ended.Load() }

// Write takes the PMI server's replies.
func (m *member) Write(line []byte) (int, error) {
	m.link.Post(oob.Message{Kind: kindPMI, Data: slices.Clone(line)})
	return len(line), nil
}

func (j *job) handle(m *member, message oob.Message) {
	switch message.Kind {
	case kindPMI:
		if string(message.Data) == "cmd=finalize\n" {
			j.closing.Store(true)
		}
		if failure := j.pmi.Handle(m.Rank, string(message.Data), m); failure != nil {
			j.end(encode(kindAbort, abort{failure.Code, failure.Error()}))
		}
	case kindLeave:
		j.end(encode(kindRefusal, refusal{Text: fmt.Sprint(m.hello, " stopped waiting just as the last rank came")}))
	case kindRefusal:
		j.end(encode(kindRefusal, refusal{Text: fmt.Sprint(m.hello, " could not start: ", refusalIn(message))}))
	default:
		j.monitor.Handle(m.Rank, message)
	}
}

// end tells rank 0 last, since that may exit.
func (j *job) end(last oob.Message) {
	if j.ended.Swap(true) {
		return
	}
	var others sync.WaitGroup
	for rank := 1; rank < len(j.members); rank++ {
		others.Go(func() { j.members[rank].dismiss(last) })
	}
	others.Wait()
	if err := j.monitor.Close(); err != nil {
		j.say(err.Error())
	}
	j.members[0].dismiss(last)
}

func (j *job) hungUp(m *member) {
	defer j.connected.Done()
	j.monitor.Detach(m.Rank)
	switch {
	case j.ended.Load():
		return
	case j.pmi.Finalized(m.Rank):
		j.monitor.Ended(m.Rank)
	default:
		j.say(fmt.Sprint(m.hello, " is lost"))
		j.monitor.Lose(oob.Loss{Ranks: []int{m.Rank}, Reason: "died, or lost its connection to rank 0"})
	}
	j.pmi.Lose(m.Rank)
}
