package coll

import "github.com/rankwire/rankwire/internal/rank/coll/algo"

// Barrier ends on no rank before it has started on all.
func (b *Builder) Barrier() {
	b.stamp(algo.Barrier, 0, 0, 0)
	g := b.group
	if !g.twoLevel(algo.Barrier, false) {
		b.barrier(b.choose(algo.Barrier, 0))
		return
	}
	b.upAndDown(algo.Barrier, nil, nil)
}

func (b *Builder) barrier(a algo.Algorithm) {
	if a != algo.Bruck {
		b.allreduce(a, nil, nil)
		return
	}
	for d := 1; d < b.team.n; d *= 2 {
		b.send(b.team.after(d), nil)
		b.recv(b.team.after(-d), nil)
		b.fence()
	}
}

// upAndDown reduces within each host, runs c among the leaders, and spreads the result.
func (b *Builder) upAndDown(c algo.Collective, dst, src []byte) {
	g := b.group
	b.team = &g.local
	b.run(algo.Reduce, dst, src, len(src), 0)
	if g.local.me == 0 {
		b.team = &g.leaders
		b.run(c, dst, dst, len(dst), 0)
		b.team = &g.local
	}
	b.run(algo.Bcast, dst, nil, len(dst), 0)
}

// Bcast copies the root's buf to all the others.
func (b *Builder) Bcast(buf []byte, root int) {
	b.stamp(algo.Bcast, 0, len(buf), root)
	if g := b.group; g.twoLevel(algo.Bcast, false) {
		var localRoot int
		if b.leaders, localRoot = g.levels(root); g.local.me == localRoot {
			b.team = &b.leaders
			b.run(algo.Bcast, buf, nil, len(buf), g.hostOf[root])
		}
		b.team, root = &g.local, localRoot
	}
	b.run(algo.Bcast, buf, nil, len(buf), root)
}

func (b *Builder) bcast(a algo.Algorithm, buf []byte, root int) {
	t := b.tree(a, root)
	if a != algo.Ring {
		b.treeBcast(&t, buf)
		return
	}
	// Scatter, then pass the shares round. They are cut without regard to elements,
	// since bytes on one rank may be another type on the next.
	all, team := b.shares(buf, 1), b.team
	b.treeScatter(&t, all.at(t.me), &all)
	for d := range t.n - 1 {
		if team.after(1) != root {
			b.send(team.after(1), all.at(team.after(-d)))
		}
		if t.me != root {
			b.recv(team.after(-1), all.at(team.after(-d-1)))
		}
		b.fence()
	}
}
