package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Policy says how the ranks of a host get their CPUs. The zero value leaves them unbound.
type Policy struct {
	Map       Level // ranks go round these objects
	PerObject int   // or fill each with so many
	Bind      Level // a rank gets the object of this level around its place
	Width     int   // or so many of them
	Order     Order
	Threads   bool // each hardware thread is a place for a rank, not each core
	Optional  bool // ranks stay unbound where they cannot have places of their own

	// Stride selects Hydra's rule, which takes no account of what is in use: each rank's place
	// is so many objects of Map after the last one's.
	Stride   int
	ByNumber bool // for that rule, objects are in the order of the kernel's numbers

	Lists []Selection // ranks take these in turn, whatever the rest says
}

// Order is how the places on a host are given to its ranks.
type Order int

// The orders.
const (
	AsMapped Order = iota
	Fill           // all of one object's, then the next one's
	Across         // one from each object in turn
)

// Selection names some CPUs.
type Selection struct {
	Level    Level // what Numbers count, in logical order; None for the kernel's numbers
	Numbers  []int // nil for all
	InSocket bool  // they count within Socket
	Socket   int
}

// Binding is where a rank may run. The zero value leaves it unbound.
type Binding struct {
	CPUs  []int
	Share int // len(CPUs), divided among the ranks that have them
}

// Binds reports whether ranks get CPUs of their own.
func (p Policy) Binds() bool { return p.Bind != None || p.Lists != nil }

// Unit is the level at which each object is a place for one rank.
func (p Policy) Unit() Level {
	if p.Threads || p.Map == Thread || p.Bind == Thread {
		return Thread
	}
	return Core
}

// Capacity returns how many ranks can have Width places of their own.
func (t Topology) Capacity(p Policy) (int, error) {
	places, err := t.places(p)
	ranks := 0
	for _, units := range places {
		ranks += len(units) / max(p.Width, 1)
	}
	return ranks, err
}

// places returns the units in each object of p.Map.
func (t Topology) places(p Policy) ([][][]int, error) {
	objects, err := t.objects(cmp.Or(p.Map, Machine))
	if err != nil {
		return nil, err
	}
	units, err := t.objects(p.Unit())
	places, owner := make([][][]int, len(objects)), owners(objects)
	for _, unit := range units {
		places[owner[unit[0]]] = append(places[owner[unit[0]]], unit)
	}
	return places, err
}

// Assign binds the ranks of a host. programs has the program of each, since mpirun maps each
// program by itself. The result is nil if an optional policy cannot be met.
func (t Topology) Assign(p Policy, programs []int) ([]Binding, error) {
	if p.Optional && p.Bind >= Core && len(programs) > len(t.Objects[p.Unit()]) {
		return nil, nil
	}
	assign := t.assignFree
	if len(p.Lists) > 0 {
		assign = t.assignListed
	} else if p.Stride > 0 {
		assign = t.assignStriding
	}
	sets, err := assign(p, programs)
	if err != nil {
		return nil, err
	}
	bindings, sharers := make([]Binding, len(sets)), map[string]int{}
	for i, cpus := range sets {
		bindings[i].CPUs = slices.Compact(slices.Sorted(slices.Values(cpus)))
		sharers[bindings[i].String()]++
	}
	for i, b := range bindings {
		bindings[i].Share = len(b.CPUs) / sharers[b.String()]
	}
	return bindings, nil
}

// assignFree follows Open MPI: a rank takes the first free places in its object. When none are
// left on the host, all are free again.
func (t Topology) assignFree(p Policy, programs []int) ([][]int, error) {
	all, err := t.places(p)
	if err != nil {
		return nil, err
	}
	targets, err := t.objects(p.Bind)
	if err != nil {
		return nil, err
	}
	width := max(p.Width, 1)
	if most := len(slices.MaxFunc(all, func(a, b [][]int) int { return len(a) - len(b) })); width > most {
		return nil, fmt.Errorf("PE=%d asks for more %vs than the %d available in a %v", width, p.Unit(), most, cmp.Or(p.Map, Machine))
	}
	type place struct {
		program, object, turn int
		cpus                  []int
	}
	var (
		places         []place
		free           = make([][][]int, len(all))
		turns          = map[[2]int]int{} // by program and object
		target, socket = owners(targets), owners(t.Objects[Socket])
		object, mapped int
	)
	for i, program := range programs {
		if i > 0 && program != programs[i-1] {
			object, mapped = 0, 0
		}
		if p.PerObject > 0 {
			object = i / p.PerObject % len(all)
		} else if mapped > 0 {
			object = (object + 1) % len(all)
		}
		for passed := 0; len(free[object]) < width; object = (object + 1) % len(all) {
			if passed++; passed == len(all) {
				copy(free, all)
			}
		}
		// A rank spans sockets only if none has room for it.
		units, start := free[object], 0
		for j := range len(units) - width + 1 {
			if socket[units[j][0]] == socket[units[j+width-1][0]] {
				start = j
				break
			}
		}
		free[object] = slices.Concat(units[:start], units[start+width:])
		next := place{program: program, object: object, turn: turns[[2]int{program, object}]}
		for _, unit := range units[start : start+width] {
			next.cpus = append(next.cpus, targets[target[unit[0]]]...)
		}
		places = append(places, next)
		turns[[2]int{program, object}]++
		mapped++
	}
	slices.SortStableFunc(places, func(a, b place) int {
		within := map[Order]int{Fill: a.object - b.object, Across: a.turn - b.turn}
		return cmp.Or(a.program-b.program, within[p.Order])
	})
	sets := make([][]int, len(places))
	for i, place := range places {
		sets[i] = place.cpus
	}
	return sets, nil
}

func (t Topology) assignStriding(p Policy, programs []int) ([][]int, error) {
	objects, err := t.objects(p.Map)
	if err != nil {
		return nil, err
	}
	targets, err := t.objects(p.Bind)
	if err != nil {
		return nil, err
	}
	if p.ByNumber {
		objects = slices.SortedFunc(slices.Values(objects), slices.Compare)
	}
	sets, target, width := make([][]int, len(programs)), owners(targets), max(p.Width, 1)
	for i := range sets {
		var within []int // the targets of the rank's objects, which later rounds go through
		for j := range min(p.Stride, len(objects)) {
			for _, cpu := range objects[(i*p.Stride+j)%len(objects)] {
				within = append(within, target[cpu])
			}
		}
		within = slices.Compact(within)
		first := within[i*p.Stride/len(objects)*width%len(within)]
		for j := range min(width, len(targets)) {
			sets[i] = append(sets[i], targets[(first+j)%len(targets)]...)
		}
	}
	return sets, nil
}

func (t Topology) assignListed(p Policy, programs []int) (sets [][]int, err error) {
	sets = make([][]int, len(programs))
	for i := range sets {
		if i == len(p.Lists) && p.Stride > 0 {
			break // Hydra leaves the rest unbound
		}
		if sets[i], err = t.selected(p.Lists[i%len(p.Lists)]); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

func (t Topology) selected(s Selection) ([]int, error) {
	objects, err := t.objects(cmp.Or(s.Level, Thread))
	if err != nil {
		return nil, err
	}
	if s.Level == None {
		allowed := owners(objects)
		for _, cpu := range s.Numbers {
			if _, ok := allowed[cpu]; !ok {
				return nil, fmt.Errorf("CPU %d is not among the %d available", cpu, len(objects))
			}
		}
		return s.Numbers, nil
	}
	if s.InSocket {
		socket := owners(t.Objects[Socket])
		objects = slices.DeleteFunc(slices.Clone(objects), func(cpus []int) bool { return socket[cpus[0]] != s.Socket })
		if len(objects) == 0 {
			return nil, fmt.Errorf("socket %d is not among the %d available", s.Socket, len(t.Objects[Socket]))
		}
	}
	if s.Numbers == nil {
		return slices.Concat(objects...), nil
	}
	var cpus []int
	for _, n := range s.Numbers {
		if n < 0 || n >= len(objects) {
			return nil, fmt.Errorf("%v %d is not among the %d available", s.Level, n, len(objects))
		}
		cpus = append(cpus, objects[n]...)
	}
	return cpus, nil
}

// Apply binds the calling thread until restore. A child inherits the mask, and so is
// bound before its runtime starts any thread.
func (b Binding) Apply() (restore func(), err error) {
	if b.CPUs == nil {
		return func() {}, nil
	}
	return confineThread(b.CPUs)
}

func (b Binding) String() string {
	if b.CPUs == nil {
		return "not bound"
	}
	numbers := make([]string, len(b.CPUs))
	for i, cpu := range b.CPUs {
		numbers[i] = strconv.Itoa(cpu)
	}
	return "bound to CPUs " + strings.Join(numbers, ",")
}
