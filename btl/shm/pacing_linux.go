//go:build !portable

package shm

import (
	"slices"
	"time"
)

const (
	firstPause, lastPause = time.Millisecond, 100 * time.Millisecond
	// defaultPatience is how long a shortage lasts before it is reported.
	defaultPatience = 20 * time.Second
)

// retry paces the attempts at one call. Its zero value has seen no failure.
type retry struct {
	due   time.Time
	pause time.Duration
	// short adds up the pauses after a shortage. A clock would count the time that the rank was stopped.
	short time.Duration
}

func (r *retry) postpone() {
	r.pause = min(max(2*r.pause, firstPause), lastPause)
	r.due = time.Now().Add(r.pause)
}

// outlasts postpones the call after a shortage, and reports whether there is patience left.
func (r *retry) outlasts(patience time.Duration) bool {
	r.postpone()
	r.short += r.pause
	return r.short <= patience
}

// window bounds the handshakes in which a peer may send this rank descriptors.
//
// The kernel caps those in flight for the user as a whole, and a sender cannot take them back.
// So a rank that is stopped must have asked for few, or the others could not connect.
type window struct {
	size    int
	invited []invitation // oldest first
}

type invitation struct {
	h     *handshake
	lapse time.Time
}

const (
	// windowShare of the limit on open files is a window. Both of a rank's then hold 4% of the cap.
	windowShare = 128
	// invitationLife is how long a peer, which may itself be stopped, keeps a place in the window.
	invitationLife = 250 * time.Millisecond
)

// opensAt returns when there will be room at the latest, or the zero time if there is.
func (w *window) opensAt() time.Time {
	for len(w.invited) >= w.size {
		if lapse := w.invited[0].lapse; time.Now().Before(lapse) {
			return lapse
		}
		w.invited = slices.Delete(w.invited, 0, 1)
	}
	return time.Time{}
}

func (w *window) enter(h *handshake) {
	w.invited = append(w.invited, invitation{h, time.Now().Add(invitationLife)})
}

func (w *window) leave(h *handshake) {
	w.invited = slices.DeleteFunc(w.invited, func(i invitation) bool { return i.h == h })
}
