package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

const defaultGrace = 2 * time.Second

// commandLine is the result of parsing. Package flag cannot do the work: mpirun's flags
// take up to two values, and start again after each colon.
type commandLine struct {
	spec                job.Spec
	help, version, info bool
	warnings            []string

	environ        []string
	program        job.Program // the one being read
	hosts          []string    // its -H values
	mapping        mapping
	hydra          bool   // a flag or variable that only Hydra has was given
	launcher       string // what -launcher names
	moreSSHOptions []string

	source   string // the variable or file being read; empty for the flags
	topics   map[string]claim
	inserted []string // the words of a file of programs, to be read next
	included bool     // there was such a file

	mcaTransports string // the entry of spec.Env that --mca btl made
	pmlGiven      bool
	bypassesBTL   bool // --mca pml names a layer with transports of its own
}

func parse(args, environ []string) (*commandLine, error) {
	c := &commandLine{environ: environ, topics: map[string]claim{}, spec: job.Spec{Grace: defaultGrace}}
	if len(args) > 0 && args[0] == "info" {
		return c, c.parseInfo(args[1:])
	}
	for {
		rest, err := c.parseFlags(args)
		if err != nil || c.help || c.version {
			return c, err
		}
		end := slices.Index(rest, ":")
		if end < 0 {
			end = len(rest)
		}
		if err := c.endProgram(rest[:end]); err != nil {
			return c, err
		}
		if end == len(rest) {
			return c, c.check()
		}
		args = rest[end+1:]
	}
}

func (c *commandLine) parseInfo(args []string) error {
	c.info = true
	rest, err := c.parseFlags(args)
	if err == nil && len(rest) > 0 && !c.help && !c.version {
		return fmt.Errorf("info takes only flags, and not %.80q; to run a program called info, put a flag such as -n before it", rest[0])
	}
	c.warnOfTypos(slices.Concat(c.environ, c.spec.Env))
	return err
}

func (c *commandLine) warnOfTypos(env []string) {
	for _, name := range settings.Unknown(env) {
		c.warn("%s is not a setting, and has no effect", name)
	}
}

// parseFlags returns what follows the flags.
func (c *commandLine) parseFlags(args []string) ([]string, error) {
	flags := c.flags()
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && !c.help && !c.version {
		if args[0] == "--" {
			return args[1:], nil
		}
		written, attached, hasAttached := strings.Cut(args[0], "=")
		name := strings.TrimPrefix(written[1:], "-")
		i := slices.IndexFunc(flags, func(f flag) bool { return f.answersTo(name) })
		if i < 0 {
			return nil, fmt.Errorf("unknown flag %s; rankrun --help lists the flags", written)
		}
		f, want := flags[i], len(strings.Fields(flags[i].values))
		if args = args[1:]; hasAttached {
			if want == 0 {
				return nil, fmt.Errorf("%s takes no value", written)
			}
			args = append([]string{attached}, args...)
		}
		// Hydra takes -genv NAME=VALUE as well as -genv NAME VALUE.
		if f.values == nameAndValue && len(args) > 0 {
			if name, value, ok := strings.Cut(args[0], "="); ok {
				args = append([]string{name, value}, args[1:]...)
			}
		}
		if len(args) < want {
			return nil, fmt.Errorf("%s needs %s", written, f.values)
		}
		if err := f.set(args[:want]); err != nil {
			if want == 0 {
				return nil, fmt.Errorf("%s: %w", written, err)
			}
			return nil, fmt.Errorf("%s %.80q: %w", written, strings.Join(args[:want], " "), err)
		}
		args = append(c.inserted, args[want:]...)
		c.inserted = nil
	}
	return args, nil
}

func (c *commandLine) endProgram(args []string) error {
	switch {
	case len(args) > 0 && args[0] != "":
		c.program.Args = args
		c.spec.Programs = append(c.spec.Programs, c.program)
		c.program, c.hosts = job.Program{}, nil
		return nil
	case c.spec.Programs != nil:
		return errors.New(`no program after ":"`)
	default:
		return errors.New("no program given; try rankrun -n 2 ./examples/hello, or rankrun --help")
	}
}

// check looks at what spans flags, and at the settings that each program's ranks will see.
func (c *commandLine) check() error {
	c.readVariables()
	c.dropBypassedTransports()
	c.settleLauncher()
	if err := c.settleMapping(); err != nil {
		return err
	}
	for _, p := range c.spec.Programs {
		env := slices.Concat(c.environ, c.spec.Env, p.Env)
		c.warnOfTypos(env)
		s, err := settings.Load(func(name string) string { return job.Getenv(env, name) })
		if err != nil {
			return err
		}
		c.spec.Trace = cmp.Or(c.spec.Trace, s.Trace)
		if job.Getenv(env, "RANKWIRE_KEEPALIVE") != "" {
			c.spec.Silence = max(c.spec.Silence, s.Keepalive)
		}
	}
	return nil
}

// warn says each thing once.
func (c *commandLine) warn(format string, values ...any) {
	if text := fmt.Sprintf(format, values...); !slices.Contains(c.warnings, text) {
		c.warnings = append(c.warnings, text)
	}
}
