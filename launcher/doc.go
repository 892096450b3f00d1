// Package launcher is the inside of the rankrun command: it places, starts, watches and
// ends the ranks of a job, and knows nothing of their messages.
//
// Each host, this one included, has an agent: a second rankrun process that is the parent
// of that host's ranks. The launcher only talks to agents, over their standard streams, and
// takes every decision in one event loop. An agent whose stream ends kills all that it
// started, so nothing outlives a launcher, however it dies.
//
// A job that a rank spawns is started in the same way, with agents of its own, and shares the loop.
//
// Where there are many hosts, relays on some of them start the agents, and pass their frames on.
//
//	terminal - launcher -+- pipes ------- agent - ranks
//	                     +- ssh or srun - agent - ranks
//	                     +- ssh - relay -+- pipes - agent - ranks
//	                                     +- ssh --- agent - ranks
//	                                     +- ssh --- relay ...
package launcher
