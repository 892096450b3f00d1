package link

import (
	"container/heap"
	"math"
	"slices"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// expireBurst bounds the timers of one Expire, since many share a deadline.
	expireBurst = 256
)

// Clock holds the timers of an endpoint, the earliest first.
type Clock struct {
	wake   func()
	start  time.Time
	timers timerHeap
	armed  bool
	alarm  *time.Timer // runs only while armed
}

// Timer calls a function from Clock.Expire. Its deadline can only be made earlier,
// so that putting work off, as each message does, costs one comparison.
// The function therefore checks what is due, and schedules the rest anew.
type Timer struct {
	clock *Clock
	fire  func(now time.Duration) // nil once closed
	at    time.Duration           // never, unless it is in the heap
	index int
}

// NewClock returns a clock that calls wake, while armed, when a deadline is due.
func NewClock(wake func()) *Clock {
	c := &Clock{wake: wake, start: time.Now(), alarm: time.AfterFunc(never, wake)}
	c.alarm.Stop()
	return c
}

// Now is the time since the clock was made.
func (c *Clock) Now() time.Duration { return time.Since(c.start) }

// NewTimer returns a timer that is not scheduled.
func (c *Clock) NewTimer(fire func(now time.Duration)) *Timer {
	return &Timer{clock: c, fire: fire, at: never}
}

// After has a later Expire call do.
func (c *Clock) After(delay time.Duration, do func()) {
	c.NewTimer(func(time.Duration) { do() }).Schedule(c.Now() + delay)
}

// Schedule asks for one call no later than at.
func (t *Timer) Schedule(at time.Duration) {
	if at < t.at {
		t.advance(at)
	}
}

func (t *Timer) advance(at time.Duration) {
	c, queued := t.clock, t.at != never
	if t.fire == nil {
		return
	}
	if t.at = at; queued {
		heap.Fix(&c.timers, t.index)
	} else {
		heap.Push(&c.timers, t)
	}
	if t.index == 0 {
		c.setAlarm()
	}
}

// Close ends the timer for good, so that the clock keeps nothing of its owner.
func (t *Timer) Close() {
	if t.fire = nil; t.at != never {
		heap.Remove(&t.clock.timers, t.index)
	}
}

// Due reports whether the earliest deadline has come.
func (c *Clock) Due() bool { return len(c.timers) > 0 && c.Now() >= c.timers[0].at }

// Expire fires timers that are due, and returns their number.
func (c *Clock) Expire() (fired int) {
	for now := c.Now(); fired < expireBurst && len(c.timers) > 0 && c.timers[0].at <= now; fired++ {
		heap.Pop(&c.timers).(*Timer).fire(now)
	}
	c.setAlarm()
	return fired
}

// Kick wakes an armed rank for work that no socket or deadline will announce.
func (c *Clock) Kick() {
	if c.armed {
		c.Disarm()
		c.wake()
	}
}

// Arm starts the alarm.
func (c *Clock) Arm() {
	c.armed = true
	c.setAlarm()
}

func (c *Clock) setAlarm() {
	if c.armed && len(c.timers) > 0 {
		c.alarm.Reset(c.timers[0].at - c.Now())
	}
}

// Disarm stops the alarm.
func (c *Clock) Disarm() {
	if c.armed {
		c.armed = false
		c.alarm.Stop()
	}
}

// timerHeap implements heap.Interface.
type timerHeap []*Timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *timerHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *timerHeap) Push(timer any) {
	t := timer.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	s, last := *h, len(*h)-1
	t := s[last]
	t.at, s[last] = never, nil
	if *h = s[:last]; cap(s) > 64 && last < cap(s)/8 {
		*h = slices.Clone(*h)
	}
	return t
}
