package oob

import "time"

// Phase is how far a rank has come.
type Phase uint8

// The phases. In the first and the last, the rank waits at a barrier of the launcher.
const (
	Starting Phase = iota
	Running
	Leaving
)

// State is what a rank is doing.
type State struct {
	Phase   Phase
	Stalled time.Duration // its stall time, if that has passed with nothing moving
	Strict  bool          // it wants a stall to end the job
	Joined  bool          // another job may end the wait

	Waits []Wait
	Notes []string // remarks about this rank
}

// Wait is what some goroutines of a rank wait for.
type Wait struct {
	Need
	Peers      []int // the world ranks that could end the wait. Nil for a wildcard, or another job
	Goroutines int
}

// Need describes a wait, apart from its peers. Ranks with equal needs share a row of the report.
type Need struct {
	Site
	For        string // such as "a message from WHO"
	Tag        string
	Collective bool
}

// Who stands for the peers in Need.For.
const Who = "WHO"

// Site is a call in the program.
type Site struct {
	Call  string // such as "Recv"
	Place string // file and line, if known
}

func (s Site) String() string {
	if s.Place == "" {
		return s.Call
	}
	return s.Call + " at " + s.Place
}
