//go:build !unix

package observe

import (
	"os"
	"time"
)

func notifyOfDemands(chan<- os.Signal) {}

func cpuTime() time.Duration { return 0 }
