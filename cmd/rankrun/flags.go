package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
)

// flag is a row of the help text, and what to do about it.
type flag struct {
	names  string // as usually written; any name takes one dash or two
	values string // a word for each value
	help   string
	set    setter
}

type setter func(values []string) error

const nameAndValue = "NAME VALUE"

func (f flag) answersTo(name string) bool {
	return slices.ContainsFunc(strings.Split(f.names, ", "), func(n string) bool { return strings.TrimLeft(n, "-") == name })
}

func (c *commandLine) flags() []flag {
	s := &c.spec
	accept := func([]string) error { return nil }
	hydra := func(set setter) setter {
		return func(v []string) error {
			s.Wrap = true
			return set(v)
		}
	}
	return []flag{
		{"-n, -np", "N", "number of ranks (default: one for each slot)", count(&c.program.Ranks)},
		{"--btl", "LIST", "transports to use, such as shm,cci-tcp", c.setting("BTL")},
		{"--encrypt", "", "encrypt the messages between hosts", c.switchOn("ENCRYPT")},
		{"--tag-output, -l", "", "start each line of output with [RANK]", on(&s.TagOutput)},
		{"--timeout", "TIME", "end the job after so many seconds, or 90s, 2h", c.setTimeout},
		{"--stdin", "RANK|none", "who reads standard input (default: 0)", c.setStdin},
		{"-x", "NAME[=VALUE]", "pass a variable to the ranks", c.export},
		{"-wdir, -wd", "DIR", "working folder of this program's ranks", text(&c.program.Dir)},
		{"--keep-going", "", "let the other ranks go on when one dies", on(&s.KeepGoing)},

		{"--check", "", "look for deadlocks, mismatched collectives and misused requests", c.switchOn("CHECK")},
		{"--stall", "TIME", "report who waits for what after so long without progress (default: 30)", c.setStall},
		{"--trace", "FILE", "write a timeline of all ranks, for Perfetto", c.setting("TRACE")},
		{"--stats", "", "print time per call, and bytes per transport", c.switchOn("STATS")},

		{"-H, --host", "LIST", "hosts and their slots: a:2,b:2", c.addHosts},
		{"--hostfile, -machinefile", "FILE", "read hosts from a file", once(&s.HostFile, text)},
		{"-N, --npernode", "N", "ranks on each host", once(&s.PerHost, count)},
		{"--map-by", "POLICY", "slot, core, node or ppr:N:node; add :PE=n for n cores a rank", c.setMapping},
		{"--bind-to", "WHAT", "none (default), core or socket", c.setBinding},
		{"--report-bindings", "", "print each rank's CPUs", on(&s.ReportBindings)},
		{"--dry-run", "", "print RANK HOST lines, and start nothing", on(&s.DryRun)},
		{"--launch-agent", "COMMAND", "reach hosts with this in place of ssh", c.setLaunchAgent},
		{"--fan-out", "N", "most hosts that one host reaches by ssh (default: 64; all with --keep-going)", count(&s.FanOut)},
		{"--preload-binary", "", "copy rankrun and the program to the other hosts", on(&s.Preload)},

		{"--mca", "KEY VALUE", "Open MPI's btl, btl_tcp_if_* and btl_*_eager_limit", c.setMCA},
		{"--oversubscribe", "", "accepted: more ranks than CPUs always works", accept},
		{"--allow-run-as-root", "", "accepted: root needs no permission", accept},
		{"-hosts", "LIST", "Hydra's -H", hydra(c.addHosts)},
		{"-f", "FILE", "Hydra's --hostfile", hydra(once(&s.HostFile, text))},
		{"-ppn", "N", "Hydra's -N", hydra(once(&s.PerHost, count))},
		{"-genv", nameAndValue, "set a variable for all ranks", variable(&s.Env)},
		{"-env", nameAndValue, "set a variable for this program's ranks", variable(&c.program.Env)},
		{"-iface", "NAME", "network interface for messages", c.setting("IF_INCLUDE")},

		{"-h, --help", "", "print this text", on(&c.help)},
		{"-V, --version", "", "print the version", on(&c.version)},
	}
}

func (c *commandLine) usage() string {
	var b strings.Builder
	b.WriteString(`Usage: rankrun [flags] PROGRAM [ARGS...] [: [flags] PROGRAM [ARGS...]]...
       rankrun info [flags]    list the transports and the settings

Starts the ranks of an MPI job. PROGRAM is an executable, or a Go package
folder or file, which is built once. Every flag takes one dash or two.

  rankrun -n 4 ./examples/hello
  rankrun -H a:8,b:8 --preload-binary ./solver input.dat

`)
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, f := range c.flags() {
		fmt.Fprintf(w, "  %s %s\t%s\n", f.names, f.values, f.help)
	}
	w.Flush()
	b.WriteString("\nThe first rank to fail ends the job, and its exit code is rankrun's.\n")
	return b.String()
}

func on(field *bool) setter {
	return func([]string) error {
		*field = true
		return nil
	}
}

var errEmpty = errors.New("the value is empty")

func text(field *string) setter {
	return func(v []string) error {
		if *field = v[0]; v[0] == "" {
			return errEmpty
		}
		return nil
	}
}

func count(field *int) setter {
	return func(v []string) (err error) {
		if *field, err = strconv.Atoi(strings.TrimSpace(v[0])); err != nil || *field < 1 || *field > job.MaxRanks {
			return fmt.Errorf("want a whole number from 1 to %d", job.MaxRanks)
		}
		return nil
	}
}

// once refuses a second, different value for what mpirun would let each program have.
func once[T comparable](field *T, set func(*T) setter) setter {
	return func(v []string) error {
		var none T
		old := *field
		err := set(field)(v)
		if err == nil && old != none && old != *field {
			return fmt.Errorf("it applies to the whole job, and is already %v; -H gives a program hosts of its own", old)
		}
		return err
	}
}

func variable(env *[]string) setter {
	return func(v []string) error {
		if v[0] == "" {
			return errors.New("the variable has no name")
		}
		*env = append(*env, v[0]+"="+v[1])
		return nil
	}
}

// export applies to the whole job when it comes before the first program.
func (c *commandLine) export(v []string) error {
	name, value, given := strings.Cut(v[0], "=")
	if !given && name != "" {
		if !slices.ContainsFunc(c.environ, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
			c.warn("-x %s: no such variable is set", name)
			return nil
		}
		value = job.Getenv(c.environ, name)
	}
	if c.spec.Programs == nil {
		return variable(&c.spec.Env)([]string{name, value})
	}
	return variable(&c.program.Env)([]string{name, value})
}

func (c *commandLine) addHosts(v []string) (err error) {
	c.hosts = append(c.hosts, v[0])
	c.program.Hosts, err = hostlist.Parse(strings.Join(c.hosts, ","))
	return err
}

func (c *commandLine) switchOn(name string) setter {
	return func([]string) error { return c.setting(name)([]string{"on"}) }
}

// withUnit takes a bare number for seconds.
func withUnit(text string) string {
	if strings.Trim(text, "0123456789.") == "" {
		return text + "s"
	}
	return text
}

func (c *commandLine) setStall(v []string) error { return c.setting("STALL")([]string{withUnit(v[0])}) }

func (c *commandLine) setTimeout(v []string) (err error) {
	if c.spec.Timeout, err = time.ParseDuration(withUnit(v[0])); err != nil || c.spec.Timeout < 0 {
		return errors.New("want seconds, or a duration such as 90s or 2h; 0 for no limit")
	}
	return nil
}

func (c *commandLine) setStdin(v []string) (err error) {
	if strings.EqualFold(v[0], "none") {
		c.spec.Stdin = job.NoStdin
	} else if c.spec.Stdin, err = strconv.Atoi(v[0]); err != nil || c.spec.Stdin < 0 {
		return errors.New("want a rank, or none")
	}
	return nil
}

func (c *commandLine) setLaunchAgent(v []string) (err error) {
	if c.spec.LaunchAgent, err = shellquote.Split(v[0]); err == nil && len(c.spec.LaunchAgent) == 0 {
		return errEmpty
	}
	return err
}

func (c *commandLine) setMapping(v []string) error {
	allowed := errors.New("want slot, core, node or ppr:N:node, perhaps followed by :PE=n")
	words := strings.Split(strings.ReplaceAll(strings.ToLower(v[0]), ",", ":"), ":")
	c.spec.ByHost = words[0] == "node"
	switch {
	case words[0] == "slot" || words[0] == "core" || words[0] == "node" || words[0] == "" && len(words) > 1:
		words = words[1:]
	case words[0] == "ppr" && len(words) >= 3 && words[2] == "node":
		if err := once(&c.spec.PerHost, count)(words[1:]); err != nil {
			return fmt.Errorf("ppr: %w", err)
		}
		words = words[3:]
	default:
		return allowed
	}
	for _, word := range words {
		if cores, ok := strings.CutPrefix(word, "pe="); ok {
			if err := count(&c.spec.CoresPerRank)([]string{cores}); err != nil {
				return fmt.Errorf("PE: %w", err)
			}
		} else if word != "oversubscribe" {
			return allowed
		}
	}
	return nil
}

func (c *commandLine) setBinding(v []string) error {
	what := strings.TrimSuffix(strings.ToLower(v[0]), ":overload-allowed")
	var ok bool
	c.spec.BindTo, ok = map[string]string{"none": "", "core": "core", "socket": "socket", "package": "socket"}[what]
	if c.unbound = what == "none"; !ok {
		return errors.New("want none, core or socket")
	}
	return nil
}
