// Package algo names the collectives and their algorithms, and reads the setting
// that forces them. It is apart from coll so that the launcher links no engine.
package algo

import (
	"fmt"
	"slices"
	"strings"
)

// Collective is a kind of collective. A v-form counts as its plain form, and Exscan as Scan.
type Collective uint8

// The collectives.
const (
	Barrier Collective = iota
	Bcast
	Reduce
	Allreduce
	Scan
	ReduceScatter
	Gather
	Scatter
	Allgather
	Alltoall
	Collectives // how many there are
)

func (c Collective) String() string {
	return [...]string{
		"barrier", "bcast", "reduce", "allreduce", "scan", "reducescatter", "gather", "scatter", "allgather", "alltoall",
	}[c]
}

// Algorithm is a pattern of messages.
type Algorithm uint8

// The algorithms. Auto leaves the choice to size, rank count and placement.
const (
	Auto     Algorithm = iota
	Binomial           // a tree of log2(n) levels
	Flat               // a tree whose root talks to the others itself
	Doubling           // recursive doubling
	Halving            // reduce-scatter by recursive halving, then gather or allgather
	Ring               // blocks travel from each rank to the next
	Bruck              // rank r sends to r+1, r+2, r+4 and so on
	Pairwise           // one partner a round
	Linear             // all partners at once
	Chain              // each rank waits for the one before
)

func (a Algorithm) String() string {
	return [...]string{"auto", "binomial", "flat", "doubling", "halving", "ring", "bruck", "pairwise", "linear", "chain"}[a]
}

// Algorithms lists those that c has.
func (c Collective) Algorithms() []Algorithm {
	return [...][]Algorithm{
		Barrier:       {Bruck, Binomial, Flat, Linear},
		Bcast:         {Binomial, Flat, Ring},
		Reduce:        {Binomial, Flat, Halving},
		Allreduce:     {Doubling, Halving, Ring, Pairwise, Linear, Binomial, Flat},
		Scan:          {Doubling, Chain},
		ReduceScatter: {Binomial, Flat, Ring, Pairwise, Linear},
		Gather:        {Binomial, Flat},
		Scatter:       {Binomial, Flat},
		Allgather:     {Bruck, Ring, Linear, Flat},
		Alltoall:      {Bruck, Pairwise, Linear, Flat},
	}[c]
}

// Switch is a choice between two ways. Its zero leaves the choice open.
type Switch uint8

// The positions of a forced Switch.
const (
	On Switch = iota + 1
	Off
)

// Or returns the forced position, or else auto.
func (s Switch) Or(auto bool) bool { return s == On || s != Off && auto }

// Forced overrides the automatic choices. The zero value overrides none.
type Forced struct {
	Algorithm      [Collectives]Algorithm
	TwoLevel       Switch // within each host, then between hosts
	Direct         Switch // reduce straight from the transport
	Oversubscribed Switch // choose as if ranks outnumbered CPUs
}

// Parse reads a list such as "allreduce=ring, twolevel=off".
func Parse(text string) (Forced, error) {
	var f Forced
	// Spaces part items, except beside an equals sign.
	text = strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), ",", " ")), " ")
	text = strings.ReplaceAll(strings.ReplaceAll(text, " =", "="), "= ", "=")
	for item := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(item, "=")
		if err := f.set(name, value); err != nil {
			return Forced{}, err
		}
	}
	return f, nil
}

// String is the reverse of Parse.
func (f Forced) String() string {
	var items []string
	for _, c := range f.choices() {
		if i := c.get(); i > 0 {
			items = append(items, c.name+"="+c.values[i])
		}
	}
	return strings.Join(items, ",")
}

// choice is one name of the setting. Its first value is "auto".
type choice struct {
	name   string
	values []string
	get    func() int
	set    func(int)
}

func (f *Forced) choices() []choice {
	var all []choice
	for c := range Collectives {
		allowed := append([]Algorithm{Auto}, c.Algorithms()...)
		var values []string
		for _, a := range allowed {
			values = append(values, a.String())
		}
		field := &f.Algorithm[c]
		all = append(all, choice{c.String(), values, func() int { return slices.Index(allowed, *field) }, func(i int) { *field = allowed[i] }})
	}
	return append(all, f.TwoLevel.choice("twolevel"), f.Direct.choice("direct"), f.Oversubscribed.choice("crowded"))
}

func (s *Switch) choice(name string) choice {
	return choice{name, []string{"auto", "on", "off"}, func() int { return int(*s) }, func(i int) { *s = Switch(i) }}
}

func (f *Forced) set(name, value string) error {
	var names []string
	for _, c := range f.choices() {
		if names = append(names, c.name); name != c.name {
			continue
		}
		i := slices.Index(c.values, value)
		if i < 0 {
			return fmt.Errorf("for %s, %q is not one of %s", name, value, strings.Join(c.values, ", "))
		}
		c.set(i)
		return nil
	}
	return fmt.Errorf("%q is not one of %s: write, for example, allreduce=ring", name, strings.Join(names, ", "))
}
