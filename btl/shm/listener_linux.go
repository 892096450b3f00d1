//go:build !portable

package shm

import (
	"errors"
	"time"

	"github.com/rankwire/rankwire/internal/mem/syslimit"
	"golang.org/x/sys/unix"
)

// listener outlives any failure to accept. Diallers wait in its backlog meanwhile.
type listener struct {
	socket socket
	// spare is closed to make room, so that diallers can be told that this rank is out of descriptors.
	spare int
	retry retry
}

func listen(name string) (*listener, error) {
	s, err := listenSocket(name)
	if err != nil {
		return nil, err
	}
	l := &listener{socket: s, spare: -1}
	l.keepSpare()
	return l, nil
}

func (l *listener) keepSpare() {
	if l.spare < 0 {
		l.spare, _ = unix.Eventfd(0, unix.EFD_CLOEXEC) // -1 until the next try
	}
}

// acceptAll empties the backlog, or else sets l.retry.
func (l *listener) acceptAll(patience time.Duration, accepted func(socket)) {
	l.keepSpare()
	s, err := l.socket.accept()
	for ; err == nil; s, err = l.socket.accept() {
		l.retry = retry{}
		accepted(s)
	}
	if errors.Is(err, unix.EAGAIN) || !l.retry.outlasts(patience) && l.refuseAll(syslimit.Name(err), accepted) {
		l.retry = retry{}
	}
}

// refuseAll reports whether it could empty the backlog.
func (l *listener) refuseAll(why error, accepted func(socket)) bool {
	closeFDs(l.spare)
	l.spare = -1
	defer l.keepSpare()
	s, err := l.socket.accept()
	for ; err == nil; s, err = l.socket.accept() {
		if l.keepSpare(); l.spare >= 0 { // the shortage has passed meanwhile
			accepted(s)
			continue
		}
		_ = s.send(notice(kindRefusal, why.Error())) // the close says the rest
		s.close()
	}
	return errors.Is(err, unix.EAGAIN)
}

func (l *listener) close() { closeFDs(int(l.socket), l.spare) }
