package link

import (
	"math"
	"slices"
	"time"
)

const never = time.Duration(math.MaxInt64)

// Clock keeps only the earliest deadline of an endpoint. When that is due, the
// endpoint ticks every live connection, and each schedules its next. So no timer
// refers to a connection, and none can outlive one.
type Clock struct {
	wake  func()
	start time.Time
	next  time.Duration
	armed bool
	alarm *time.Timer // runs only while armed
	calls []call
}

type call struct {
	at time.Duration
	do func()
}

// NewClock returns a clock that calls wake, while armed, when a deadline is due.
func NewClock(wake func()) *Clock {
	c := &Clock{wake: wake, start: time.Now(), next: never, alarm: time.AfterFunc(never, wake)}
	c.alarm.Stop()
	return c
}

// Now is the time since the clock was made.
func (c *Clock) Now() time.Duration { return time.Since(c.start) }

// Schedule asks for a tick no later than at.
func (c *Clock) Schedule(at time.Duration) {
	if at < c.next {
		c.next = at
		if c.armed {
			c.alarm.Reset(at - c.Now())
		}
	}
}

// After has a later Expire call do.
func (c *Clock) After(delay time.Duration, do func()) {
	at := c.Now() + delay
	c.calls = append(c.calls, call{at, do})
	c.Schedule(at)
}

// Due reports whether the earliest deadline has come.
func (c *Clock) Due() bool { return c.next != never && c.Now() >= c.next }

// Expire makes the calls that are due, forgets every other deadline, and returns the time.
func (c *Clock) Expire() time.Duration {
	now := c.Now()
	c.next = never
	for i := 0; i < len(c.calls); {
		if next := c.calls[i]; next.at > now {
			c.Schedule(next.at)
			i++
		} else {
			c.calls = slices.Delete(c.calls, i, i+1)
			next.do()
		}
	}
	return now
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
	if c.next != never {
		c.alarm.Reset(c.next - c.Now())
	}
}

// Disarm stops the alarm.
func (c *Clock) Disarm() {
	if c.armed {
		c.armed = false
		c.alarm.Stop()
	}
}
