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
	help   string // empty to leave it out of the text
	set    setter
}

type setter func(values []string) error

const nameAndValue = "NAME VALUE"

func (f flag) answersTo(name string) bool {
	return slices.ContainsFunc(strings.Split(f.names, ", "), func(n string) bool { return strings.TrimLeft(n, "-") == name })
}

// flags returns all that a command line may have. The first that answers to a name is the one.
func (c *commandLine) flags() []flag {
	return slices.Concat(c.ownFlags(), c.openMPIFlags(), c.hydraFlags(), c.unsupportedFlags())
}

func (c *commandLine) ownFlags() []flag {
	s := &c.spec
	return []flag{
		{"-n, -np", "N", "number of ranks (default: one for each slot)", count(&c.program.Ranks)},
		{"--btl", "LIST", "transports to use, such as shm,cci-tcp", c.setting("BTL")},
		{"--encrypt", "", "encrypt the messages between hosts", c.switchOn("ENCRYPT")},
		{"--libmpi", "", "run programs that were built for MPICH on Rankwire's libmpi.so.12", on(&s.UseLibMPI)},
		{"--libmpi-file", "FILE", "the same, if that is neither beside rankrun nor in this folder", func(v []string) error {
			s.UseLibMPI = true
			return text(&s.LibMPI)(v)
		}},
		{"--tag-output, -l", "", "start each line of output with [RANK]", on(&s.TagOutput)},
		{"--timeout", "TIME", "end the job after so many seconds, or 90s, 2h", c.setTimeout()},
		{"--grace", "TIME", "time that ranks have between SIGTERM and SIGKILL (default: 2)", c.setGrace()},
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
		{"-N, --npernode", "N", "ranks on each host", c.setPerHost()},
		{"--map-by", "POLICY", "slot, core, node, socket, numa, ppr:N:socket...; add :PE=n for n cores a rank", c.setMapping()},
		{"--rank-by", "ORDER", "number the ranks by slot, node, fill or span", c.setRanking()},
		{"--bind-to", "WHAT", "none, hwthread, core, l1cache to l3cache, numa or socket", c.setBinding()},
		{"--report-bindings", "", "print each rank's CPUs", on(&s.ReportBindings)},
		{"--dry-run", "", "print RANK HOST lines, and start nothing", on(&s.DryRun)},
		{"--launch-agent", "COMMAND", "reach hosts with this in place of ssh", command(&s.LaunchAgent)},
		{"--fan-out", "N", "most hosts that one host reaches by ssh (default: 64; all with --keep-going)", c.topic("fan-out", count(&s.FanOut))},
		{"--preload-binary", "", "copy rankrun and the program to the other hosts", on(&s.Preload)},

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
	list := func(heading string, flags []flag) {
		fmt.Fprint(w, heading)
		for _, f := range flags {
			if f.help != "" {
				fmt.Fprintf(w, "  %s %s\t%s\n", f.names, f.values, f.help)
			}
		}
	}
	list("", c.ownFlags())
	list("\nFrom Open MPI's mpirun, whose older spellings work too:\n", c.openMPIFlags())
	list("\nFrom MPICH's mpiexec (Hydra):\n", c.hydraFlags())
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

func accept([]string) error { return nil }

// with gives set fixed values, for a flag that is short for another.
func with(set setter, values ...string) setter {
	return func([]string) error { return set(values) }
}

func command(field *[]string) setter {
	return func(v []string) (err error) {
		if *field, err = shellquote.Split(v[0]); err == nil && len(*field) == 0 {
			return errEmpty
		}
		return err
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
	if prefix, wild := strings.CutSuffix(name, "*"); wild && !given {
		return c.exportAll(prefix)
	}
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

func (c *commandLine) exportAll(prefix string) error {
	matching := slices.DeleteFunc(slices.Clone(c.environ), func(entry string) bool { return !strings.HasPrefix(entry, prefix) })
	if len(matching) == 0 {
		c.warn("-x %s*: no such variable is set", prefix)
	}
	return each(c.export, matching)
}

func each(set setter, values []string) error {
	for _, value := range values {
		if err := set([]string{value}); err != nil {
			return err
		}
	}
	return nil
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

func (c *commandLine) setTimeout() setter {
	return c.topic("timeout", duration(&c.spec.Timeout, "; 0 for no limit"))
}

func (c *commandLine) setGrace() setter { return c.topic("grace", duration(&c.spec.Grace, "")) }

func duration(field *time.Duration, more string) setter {
	return func(v []string) (err error) {
		text := withUnit(strings.TrimSpace(v[0]))
		if clock := strings.Split(text, ":"); len(clock) == 2 || len(clock) == 3 { // mpirun's [HOURS:]MINUTES:SECONDS
			text = ""
			for i, unit := range []string{"h", "m", "s"}[3-len(clock):] {
				text += clock[i] + unit
			}
		}
		if *field, err = time.ParseDuration(text); err != nil || *field < 0 {
			return errors.New("want seconds, or a duration such as 90s or 2h" + more)
		}
		return nil
	}
}

func (c *commandLine) setStdin(v []string) (err error) {
	if strings.EqualFold(v[0], "none") {
		c.spec.Stdin = job.NoStdin
	} else if c.spec.Stdin, err = strconv.Atoi(v[0]); err != nil || c.spec.Stdin < 0 {
		return errors.New("want a rank, or none")
	}
	return nil
}
