// Package start finds out how this process was started, and brings its rank up accordingly. It is
// apart from wireup, which rankrun imports, because package net would link rankrun against the C library.
package start

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/internal/boot"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/boot/pmix"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/internal/rank/wireup"
	"github.com/rankwire/rankwire/pml"
)

// claimedBy holds the id of the process that has joined. The programs that a rank starts inherit
// it, and so know that they are not ranks themselves. rankrun drops it, with all of PMI's variables.
const claimedBy = "PMI_CLAIMED_BY"

// FromEnv starts this process's rank, as its environment describes it.
func FromEnv() (*wireup.Rank, error) {
	opt, err := options()
	if err != nil {
		return nil, err
	}
	own := strconv.Itoa(os.Getpid())
	w, err := choose(os.Getenv, own)
	if err != nil {
		return nil, err
	}
	if w.warning != "" {
		say("warning: " + w.warning)
	}
	switch w.way {
	case alone:
		return wireup.Start(opt)
	case byPMI:
		opt.Launcher, opt.Parent, err = connectPMI()
	case byPMIx:
		if opt.Launcher, err = pmix.Connect(opt.Settings.PMIxLibrary); errors.Is(err, pmix.ErrNotBuilt) {
			if err = unreachable(os.Getenv, err); err == nil {
				return wireup.Start(opt)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Unsetenv("PMI_FD"), os.Unsetenv(coordinatorVariable), os.Setenv(claimedBy, own)); err != nil {
		return nil, err
	}
	if w.way == byCoordinator {
		return atWithin(opt, w.place)
	}
	r, err := wireup.Start(opt)
	if err != nil {
		opt.Parent.CallOff(err)
	}
	return r, err
}

func options() (wireup.Options, error) {
	s, err := settings.Load(os.Getenv)
	if err != nil {
		return wireup.Options{}, fmt.Errorf("%w: %w", pml.ErrInvalid, err)
	}
	return wireup.Options{Settings: s, OpenTLS: ccitls.Open, Exit: os.Exit}, nil
}

func connectPMI() (boot.Launcher, *pmi.Spawn, error) {
	launcher, err := pmi.FromEnv()
	if err != nil {
		return nil, nil, err
	}
	parent, err := launcher.Parent()
	if err != nil { // the spawn is off, and the parent reports why
		_ = launcher.Finalize()
		os.Exit(0)
	}
	return launcher, parent, nil
}

func atWithin(opt wireup.Options, p Place) (*wireup.Rank, error) {
	limit := opt.Settings.InitTimeout
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	r, err := at(ctx, opt, p)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w (RANKWIRE_INIT_TIMEOUT is %v)", err, limit)
	}
	return r, err
}

func say(text string) { fmt.Fprintf(os.Stderr, "rankwire: %s\n", text) }
