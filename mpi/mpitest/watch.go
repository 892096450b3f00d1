package mpitest

import (
	"os"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// Options change how a job is watched. The zero value leaves that to the environment.
type Options struct {
	// Check does what rankrun --check does, and fails the test with what it finds.
	Check bool
	// Stall is how long all ranks may wait with nothing moving, before the test fails
	// with a report. The default is 30 s, or 2 s with Check.
	Stall time.Duration
}

func (o Options) variables() map[string]string {
	variables := map[string]string{}
	if o.Check {
		variables["RANKWIRE_CHECK"] = "on"
	}
	if o.Stall != 0 {
		variables["RANKWIRE_STALL"] = o.Stall.String()
	}
	return variables
}

func (o Options) getenv(name string) string {
	if value, ok := o.variables()[name]; ok {
		return value
	}
	return os.Getenv(name)
}

func (o Options) environ() []string {
	environ := os.Environ()
	for name, value := range o.variables() {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// startMonitor has a stall or a fault end the job. The caller ends with closeMonitor.
func (j *job) startMonitor() {
	cfg := monitor.Config{
		Size: j.size, StallFails: true,
		Say: func(text string) { j.t.Log("mpitest:", text) },
		Fail: func(reason string) {
			j.t.Error("mpitest:", reason)
			go j.end()
		},
	}
	if path := j.settings.Trace; path != "" {
		var err error
		if cfg.Trace, err = monitor.OpenTrace(path, make([]string, j.size), time.Now()); err != nil {
			j.t.Fatal("mpitest:", err)
		}
		cfg.Trace.Begin()
	}
	j.monitor = monitor.New(cfg)
}

func (j *job) closeMonitor() {
	j.channels.Wait()
	if err := j.monitor.Close(); err != nil {
		j.t.Error("mpitest:", err)
	}
}

// takeOOB connects a rank that is a process to the monitor.
func (j *job) takeOOB(rank int, socket *pmi.Socket) bool {
	file := socket.TakeOOB()
	if file == nil {
		return false
	}
	conn := oob.NewConn(file)
	j.monitor.Attach(rank, conn.Post)
	j.channels.Go(func() {
		conn.Receive(func(m oob.Message) { j.monitor.Handle(rank, m) })
		j.monitor.Detach(rank)
	})
	return true
}
