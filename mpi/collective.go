package mpi

import "github.com/rankwire/rankwire/pml"

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier() error {
	var s pml.Schedule
	for step := 1; step < c.size; step *= 2 {
		s.Steps = append(s.Steps,
			pml.Step{Action: pml.SendStep, Peer: (c.rank + step) % c.size},
			pml.Step{Action: pml.RecvStep, Peer: (c.rank + c.size - step) % c.size},
			pml.Step{Action: pml.Fence})
	}
	result := c.pml.Run(c.ctx, &s)
	_, err := c.finish(&call{name: "Barrier", peer: ProcNull, direction: together}, &result)
	return err
}
