// Service factors numbers. Rank 0 serves HTTP, and its handlers ask the other ranks.
//
//	rankrun -n 4 ./examples/service
//	curl 'http://127.0.0.1:8080/factors/600851475143'
//
// On Ctrl-C or SIGTERM it answers the requests that it has, and then stops.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	timeout := flag.Duration("timeout", time.Second, "how long a request may take")
	lifetime := flag.Duration("for", 0, "stop after so long, and not only at a signal")
	flag.Parse()

	// Every rank gets the signal. The workers catch it too, and go on until rank 0 dismisses them.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *lifetime > 0 {
		time.AfterFunc(*lifetime, stop)
	}
	mpi.Main(func(world *mpi.Comm) error {
		if err := run(ctx, world, *address, *timeout); err != nil {
			return err
		}
		// Close would wait for ever for a rank that is stuck.
		closing, cancel := context.WithTimeout(context.Background(), *timeout+time.Second)
		defer cancel()
		return world.Shutdown(closing)
	})
}

func run(ctx context.Context, world *mpi.Comm, address string, timeout time.Duration) error {
	switch {
	case world.Size() < 2:
		return errors.New("the service needs a worker: start it with rankrun -n 2 or more")
	case timeout <= 0:
		return fmt.Errorf("-timeout is %v, and must be positive", timeout)
	case world.Rank() != 0:
		return work(world, factor)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("listening at http://%s\n", listener.Addr())
	return serve(ctx, world, listener, timeout)
}
