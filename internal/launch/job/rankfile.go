package job

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// seat is a line of a rankfile.
type seat struct {
	host hostlist.Host
	cpus topology.Selection
}

// readRankFile reads Open MPI's "rank 0=a slot=1:0-2". A host "+n2" is the third of pool.
func readRankFile(path string, pool []candidate, unit topology.Level) (map[int]seat, error) {
	form := regexp.MustCompile(`(?i)^rank\s+(\d{1,7})\s*=\s*(\S+)\s+slots?\s*=\s*(?:(\d{1,4}):)?(\S+)$`)
	seats := map[int]seat{}
	return seats, hostlist.ReadLines("rankfile", path, func(line string) error {
		parts := form.FindStringSubmatch(line)
		if parts == nil {
			return errors.New("want rank N=HOST slot=[SOCKET:]CORES, such as rank 0=a slot=1:0-2")
		}
		rank, _ := strconv.Atoi(parts[1])
		if _, ok := seats[rank]; ok {
			return fmt.Errorf("rank %d is given twice", rank)
		}
		s := seat{cpus: topology.Selection{Level: unit, InSocket: parts[3] != ""}}
		s.cpus.Socket, _ = strconv.Atoi(parts[3])
		var err error
		if parts[4] != "*" {
			if s.cpus.Numbers, err = topology.ParseNumbers(parts[4]); err != nil {
				return err
			}
		}
		s.host, err = seatHost(parts[2], pool)
		seats[rank] = s
		return err
	})
}

func seatHost(name string, pool []candidate) (hostlist.Host, error) {
	if number, relative := strings.CutPrefix(name, "+n"); relative {
		i, err := strconv.Atoi(number)
		if err != nil || i < 0 || i >= len(pool) {
			return hostlist.Host{}, fmt.Errorf("%.40q: want +n0 to +n%d", name, len(pool)-1)
		}
		return pool[i].Host, nil
	}
	hosts, err := hostlist.Parse(name)
	if err != nil {
		return hostlist.Host{}, err
	}
	if len(hosts) > 1 {
		return hostlist.Host{}, fmt.Errorf("%.80q: want one host", name)
	}
	return hosts[0], nil
}

// seatRanks places a program as the rankfile says.
func (p *placer) seatRanks(program int, pool pool) error {
	seats, err := readRankFile(p.spec.RankFile, pool.hosts, p.spec.Binding.Unit())
	if err != nil {
		return err
	}
	known := map[string]hostlist.Host{}
	for _, h := range pool.hosts {
		known[h.key] = h.Host
	}
	for range p.ranksOf(program, max(len(seats), 1)) {
		s, ok := seats[len(p.Host)]
		if !ok {
			return fmt.Errorf("%s: the rankfile has no line for rank %d", p.spec.RankFile, len(p.Host))
		}
		key := p.key(s.host.Name)
		if h, ok := known[key]; ok {
			s.host = h // with its port and interface
		}
		p.add(candidate{Host: s.host, key: key}, program)
		p.CPUs = append(p.CPUs, s.cpus)
	}
	return nil
}
