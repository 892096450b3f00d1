package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// mapping is what --map-by, --bind-to and their older spellings have said about CPUs.
type mapping struct {
	level      topology.Level // None if --map-by was not given; Machine for slot and node
	perObject  int            // ppr
	pe         int
	threads    bool
	cpus       []int // pe-list
	ordered    bool
	fill       bool // --rank-by fill
	byRankFile bool

	bind     topology.Level
	unbound  bool // --bind-to none
	optional bool
	listed   bool // --bind-to cpu-list

	// Hydra's
	stride, width int
	byNumber      bool
	lists         []topology.Selection
}

// unabbreviate returns the name that word is, or is the start of, as mpirun allows; or else "".
func unabbreviate(word string, names ...string) string {
	if slices.Contains(names, word) {
		return word
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, word) })
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func levelNamed(word string) (topology.Level, bool) {
	if len(word) > 2 && word[0] == 'l' && slices.Contains([]string{"dcache", "ucache"}, word[2:]) {
		word = word[:2]
	}
	level, ok := map[string]topology.Level{
		"machine": topology.Machine, "board": topology.Machine, "socket": topology.Socket, "package": topology.Socket,
		"numa": topology.NUMA, "l3cache": topology.L3, "l2cache": topology.L2, "l1cache": topology.L1,
		"core": topology.Core, "hwthread": topology.Thread,
	}[unabbreviate(word, "machine", "board", "socket", "package", "numa", "l3cache", "l2cache", "l1cache", "core", "hwthread")]
	return level, ok && len(word) > 1
}

// splitPolicy splits at colons, and at the commas of Open MPI 4 that are not inside a list of numbers.
func splitPolicy(text string) []string {
	var words []string
	for part := range strings.SplitSeq(strings.TrimSpace(text), ":") {
		for i, word := range strings.Split(part, ",") {
			if i > 0 && word != "" && word[0] >= '0' && word[0] <= '9' {
				words[len(words)-1] += "," + word
			} else {
				words = append(words, word)
			}
		}
	}
	return words
}

var errMapping = errors.New("want slot, node, hwthread, core, l1cache to l3cache, numa, socket, ppr:N:OBJECT, seq, " +
	"rankfile:file=FILE or pe-list=CORES, perhaps followed by :PE=n, :span, :hwtcpus, :nolocal or :nooversubscribe")

func (c *commandLine) setMapping() setter {
	return c.topic("mapping", func(v []string) error {
		words, err := c.setMappingPolicy(splitPolicy(v[0]))
		if err != nil {
			return err
		}
		return each(c.setMappingQualifier, words)
	})
}

// setMappingPolicy returns the words after the policy.
func (c *commandLine) setMappingPolicy(words []string) ([]string, error) {
	s, m := &c.spec, &c.mapping
	word, value, _ := strings.Cut(strings.ToLower(words[0]), "=")
	if word == "" && len(words) > 1 {
		return words[1:], nil
	}
	policy := unabbreviate(word, "slot", "node", "seq", "ppr", "rankfile", "pe-list")
	s.ByHost, s.Sequential, m.level, m.perObject = policy == "node", policy == "seq", topology.Machine, 0
	switch policy {
	case "slot", "node", "seq":
	case "rankfile":
		m.byRankFile = true
	case "pe-list":
		return words[1:], c.parseCPUList([]string{value})
	case "ppr":
		if len(words) < 3 {
			return nil, errMapping
		}
		return words[3:], c.setPerObject(words[1], strings.ToLower(words[2]))
	default:
		var ok bool
		if m.level, ok = levelNamed(word); !ok {
			return nil, errMapping
		}
		if len(words) == 2 && count(&m.stride)(words[1:]) == nil {
			return nil, nil
		}
		m.stride = 0
	}
	return words[1:], nil
}

func (c *commandLine) setPerObject(number, object string) error {
	set := once(&c.spec.PerHost, count)
	if object != "node" {
		var ok bool
		if c.mapping.level, ok = levelNamed(object); !ok {
			return errMapping
		}
		set = count(&c.mapping.perObject)
	}
	if err := set([]string{number}); err != nil {
		return fmt.Errorf("ppr: %w", err)
	}
	return nil
}

func (c *commandLine) setMappingQualifier(v []string) error {
	s, m := &c.spec, &c.mapping
	word, value, _ := strings.Cut(v[0], "=")
	switch unabbreviate(strings.ToLower(word), "pe", "span", "oversubscribe", "nooversubscribe", "nolocal", "hwtcpus", "corecpus", "file", "ordered", "inherit", "noinherit") {
	case "pe":
		if err := count(&m.pe)([]string{value}); err != nil {
			return fmt.Errorf("PE: %w", err)
		}
	case "span":
		s.Span = true
	case "oversubscribe":
		s.NoOversubscribe = false
	case "nooversubscribe":
		s.NoOversubscribe = true
	case "nolocal":
		s.NoLocal = true
	case "hwtcpus":
		m.threads = true
	case "corecpus":
		m.threads = false
	case "ordered":
		m.ordered = true
	case "file":
		if s.Sequential {
			return text(&s.HostFile)([]string{value})
		} else if !m.byRankFile {
			return errors.New("file= goes with seq or rankfile")
		}
		return text(&s.RankFile)([]string{value})
	case "inherit":
		c.warn("--map-by :inherit: spawned ranks go to the same hosts, but are not bound")
	case "noinherit":
	default:
		return errMapping
	}
	return nil
}

func (c *commandLine) setPerHost() setter { return c.topic("mapping", once(&c.spec.PerHost, count)) }

func (c *commandLine) setRankFile() setter { return c.topic("mapping", text(&c.spec.RankFile)) }

func (c *commandLine) setCPUList() setter { return c.topic("CPU list", c.parseCPUList) }

func (c *commandLine) parseCPUList(v []string) (err error) {
	c.mapping.cpus, err = topology.ParseNumbers(v[0])
	return err
}

func (c *commandLine) setRanking() setter {
	return c.topic("ranking", func(v []string) error {
		word := unabbreviate(strings.ToLower(v[0]), "slot", "node", "fill", "span")
		if level, _ := levelNamed(strings.ToLower(v[0])); level >= topology.Core { // Open MPI 4's way to say it
			word = "fill"
		}
		order, ok := map[string]job.RankOrder{"slot": job.RankBySlot, "fill": job.RankBySlot, "node": job.RankByHost, "span": job.RankBySpan}[word]
		if !ok {
			return errors.New("want slot, node, fill or span; with --map-by socket, slot goes round the sockets")
		}
		c.spec.RankBy, c.mapping.fill = order, word == "fill"
		return nil
	})
}

var errBinding = errors.New("want none, hwthread, core, l1cache to l3cache, numa or socket; or Hydra's OBJECT:N, rr or user:CPUS")

func (c *commandLine) setBinding() setter {
	return c.topic("binding", func(v []string) error {
		m := &c.mapping
		word, rest, _ := strings.Cut(strings.ToLower(strings.TrimSpace(v[0])), ":")
		m.bind, m.unbound, m.width, m.byNumber, m.lists = topology.None, word == "none", 0, word == "rr", nil
		switch level, ok := levelNamed(word); {
		case word == "user":
			return c.setUserBinding(rest)
		case word == "rr":
			m.bind = topology.Thread
		case word == "cpu-list" || word == "cpulist":
			m.listed = true
		case ok:
			m.bind = level
		case !m.unbound:
			return errBinding
		}
		return each(c.setBindingQualifier, strings.FieldsFunc(rest, func(r rune) bool { return r == ':' || r == ',' }))
	})
}

func (c *commandLine) setBindingQualifier(v []string) error {
	switch unabbreviate(v[0], "overload-allowed", "if-supported", "ordered", "report") {
	case "overload-allowed":
	case "if-supported":
		c.mapping.optional = true
	case "ordered":
		c.mapping.ordered = true
	case "report":
		c.spec.ReportBindings = true
	default:
		if count(&c.mapping.width)(v) != nil {
			return errBinding
		}
	}
	return nil
}

// setUserBinding reads Hydra's "0+2,1-3": the CPUs of each rank of a host.
func (c *commandLine) setUserBinding(lists string) error {
	for list := range strings.SplitSeq(lists, ",") {
		cpus, err := topology.ParseNumbers(strings.ReplaceAll(list, "+", ","))
		if err != nil {
			return errors.New("want the CPUs of each rank, such as user:0+2,1+3")
		}
		c.mapping.lists = append(c.mapping.lists, topology.Selection{Numbers: cpus})
	}
	return nil
}

// settleMapping turns what the flags have said, in any order, into one policy.
func (c *commandLine) settleMapping() error {
	s, m := &c.spec, c.mapping
	switch {
	case m.byRankFile && s.RankFile == "":
		return errors.New("--map-by rankfile needs :file=FILE")
	case m.listed && m.cpus == nil:
		return errors.New("--bind-to cpu-list needs --cpu-list")
	case m.pe > 0 && m.bind != topology.None && m.bind < topology.Core:
		return fmt.Errorf("PE=n binds ranks to cores, which conflicts with binding them to a %v", m.bind)
	case m.pe > 0 && (m.cpus != nil || m.lists != nil || s.RankFile != "" || m.width+m.stride > 0):
		return errors.New("PE=n conflicts with another way to give each rank its CPUs")
	case m.perObject > 0 && s.PerHost > 0:
		return errors.New("ppr conflicts with a number of ranks for each host")
	case s.RankFile != "" && (s.PerHost > 0 || s.RankBy != job.RankAsMapped || s.NoLocal || m.level > topology.Machine):
		return errors.New("a rankfile places each rank, which conflicts with another mapping or ranking")
	}
	if m.threads && s.SlotFor == topology.None && s.DefaultSlots == 0 {
		s.SlotFor = topology.Thread
	}
	onlyOpenMPI := m.pe+m.perObject > 0 || m.cpus != nil || m.threads || s.Span || s.RankBy != job.RankAsMapped || s.RankFile != ""
	if m.stride+m.width > 0 || m.byNumber || m.lists != nil || c.hydra && !onlyOpenMPI {
		c.settleAsHydra()
	} else {
		c.settleAsOpenMPI()
	}
	c.warnOfOverruled()
	return nil
}

// warnOfOverruled names what a list of CPUs leaves without effect, or what does so to the list.
func (c *commandLine) warnOfOverruled() {
	m, byFile := c.mapping, c.spec.RankFile != ""
	aboveCores := func(l topology.Level) bool { return l > topology.Machine && l < topology.Core }
	switch {
	case m.cpus == nil && !byFile:
	case m.unbound:
		c.warn("with --bind-to none, ranks are not kept to the listed CPUs; leave it out to bind them")
	case m.cpus != nil && byFile:
		c.warn("the CPU list is ignored in favour of the rankfile")
	case aboveCores(m.level) || aboveCores(m.bind):
		c.warn("ranks get the listed CPUs, and are not mapped or bound by sockets, NUMA nodes or caches; leave out one or the other")
	}
}

func (c *commandLine) settleAsHydra() {
	m := c.mapping
	p := topology.Policy{Bind: m.bind, Width: m.width, ByNumber: m.byNumber, Lists: m.lists, Map: m.bind, Stride: max(m.width, 1)}
	if m.level > topology.Machine {
		p.Map, p.Stride = m.level, max(m.stride, 1)
	}
	if p.Binds() {
		c.spec.Binding = p
	} else if m.level > topology.Machine && !m.unbound {
		c.warn("as in Hydra, -map-by has no effect on CPUs without -bind-to")
	}
}

func (c *commandLine) settleAsOpenMPI() {
	s, m := &c.spec, c.mapping
	p := topology.Policy{Map: m.level, PerObject: m.perObject, Bind: m.bind, Width: m.pe, Threads: m.threads || m.level == topology.Thread}
	unit := p.Unit()
	switch {
	case m.pe > 0:
		if p.Bind, p.Threads = unit, unit == topology.Thread; p.Map >= topology.Core && p.PerObject == 0 {
			p.Map = topology.Machine
		}
	case s.RankFile != "":
		p.Bind = unit
	case m.cpus != nil:
		s.MostPerHost = len(m.cpus)
		p.Lists = []topology.Selection{{Level: unit, Numbers: m.cpus}}
		if m.ordered || m.bind >= topology.Core {
			p.Lists = nil
			for _, cpu := range m.cpus {
				p.Lists = append(p.Lists, topology.Selection{Level: unit, Numbers: []int{cpu}})
			}
		}
	case m.bind != topology.None:
		if p.Optional = m.optional; s.PerHost == 0 {
			p.Map = cmp.Or(p.Map, m.bind)
		}
	case m.level > topology.Machine: // without it, the mapping would mean nothing
		p.Bind, p.Optional = m.level, true
	}
	if m.unbound {
		p.Bind, p.Lists, p.Optional = topology.None, nil, false
	}
	switch byDefault := s.RankBy == job.RankAsMapped; {
	case p.Map <= topology.Machine || p.Map >= unit: // each has one place, until they run out
	case s.RankBy == job.RankBySpan || byDefault && s.Span:
		p.Order = topology.Across
	case m.fill || byDefault:
		p.Order = topology.Fill
	}
	s.Binding = p
}
