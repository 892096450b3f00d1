//go:build unix

package main

import (
	"github.com/rankwire/rankwire/internal/launch/agent"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/relay"
	"github.com/rankwire/rankwire/launcher"
)

func launch(spec *job.Spec) int { return launcher.Run(spec) }

// serveAsAgent reports whether another rankrun started this one, and if so serves it.
func serveAsAgent(args []string) bool {
	if len(args) != 2 || args[0] != control.AgentFlag {
		return false
	}
	if args[1] == control.Relay {
		relay.Main()
	} else {
		agent.Main(args[1] == control.Remote)
	}
	return true
}
