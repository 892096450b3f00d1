package observe

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// standAlone gives a rank a monitor of its own, where the launcher has none.
func (o *Observer) standAlone(rank, size int) (err error) {
	say := func(text string) { fmt.Fprintf(os.Stderr, "rankwire: %s\n", text) }
	cfg := monitor.Config{Size: size, Alone: true, Say: say, Fail: func(reason string) {
		say(reason)
		go o.Abort(1)
	}}
	if path := o.Settings.Trace; path != "" {
		if size > 1 {
			path += "." + strconv.Itoa(rank)
		}
		// The ranks' files line up, unless they were started on either side of midnight.
		if cfg.Trace, err = monitor.OpenTrace(path, make([]string, size), time.Now().Truncate(24*time.Hour)); err != nil {
			return err
		}
		cfg.Trace.Begin()
	}
	m := monitor.New(cfg)
	o.alone = true
	o.join(m, rank)
	demands := make(chan os.Signal, 1)
	notifyOfDemands(demands)
	go func() {
		for range demands {
			m.Report("this rank at SIGUSR1", func() {})
		}
	}()
	detach := o.release
	o.release = func() error {
		signal.Stop(demands)
		close(demands)
		return errors.Join(detach(), m.Close())
	}
	return nil
}
