package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// rankMain is the program that the tests launch.
func rankMain(role string, args []string) {
	rank, _ := strconv.Atoi(os.Getenv("RANKWIRE_RANK"))
	switch role {
	case "ring":
		c := must(pmi.FromEnv())
		check(c.Put(fmt.Sprint("name-", c.Rank()), fmt.Append(nil, "rank ", c.Rank())))
		check(c.Barrier())
		next := must(c.Get(0, fmt.Sprint("name-", (c.Rank()+1)%c.Size())))
		fmt.Printf("%d on host %d hears from %s\n", c.Rank(), c.Hosts()[c.Rank()], next)
		check(c.Barrier())
		check(c.Finalize())
	case "future":
		c := must(pmi.FromEnv())
		fmt.Println("attached:", must(c.OpenOOB(oob.Version+1)) != nil)
		check(c.Finalize())
	case "lines":
		for length := range strings.SplitSeq(args[0], ",") {
			line := strings.Repeat(strconv.Itoa(rank), must(strconv.Atoi(length)))
			for _, piece := range []string{line[:len(line)/2], line[len(line)/2:], "\n"} {
				fmt.Print(piece)
			}
		}
	case "trap":
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, harmlessSignal())
		fmt.Println("ready")
		fmt.Println("caught", <-signals)
	case "save": // at SIGTERM, once it is told to
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		fmt.Println("ready")
		<-signals
		fmt.Println("saving")
		must(os.ReadFile(args[0]))
		fmt.Println("saved")
	case "fall":
		fall(rank, args[0], args[1])
	default:
		mpiMain(role, args)
	}
}

// fall has rank 2 end in one way. The others learn of it as they would from a transport,
// by the end of a stream, and end in another.
func fall(rank int, victim, survivor string) {
	if rank == 2 && victim == "early" {
		return
	}
	c := must(pmi.FromEnv())
	how := victim
	if rank == 2 {
		check(syscall.Mkfifo("lifeline", 0o600))
		must(syscall.Open("lifeline", syscall.O_RDWR, 0))
		check(c.Barrier())
		check(c.Barrier())
	} else {
		check(c.Barrier())
		lifeline := must(os.Open("lifeline"))
		check(c.Barrier())
		must(io.Copy(io.Discard, lifeline))
		how = survivor
	}
	action, number, _ := strings.Cut(how, " ")
	switch n, _ := strconv.Atoi(number); action {
	case "exit":
		os.Exit(n)
	case "abort":
		c.Abort(n)
		os.Exit(n)
	case "kill":
		check(syscall.Kill(os.Getpid(), syscall.Signal(n)))
	}
	time.Sleep(time.Hour)
}
