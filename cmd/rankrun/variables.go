package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
)

// variableRule says what to do about the variables, set apart by blanks, that another launcher reads.
type variableRule struct {
	names string
	set   setter
}

// claim is who has settled a topic, such as the mapping.
type claim struct {
	source  string
	program int
	value   string
}

// topic leaves a matter to the first source that speaks of it. Flags are read first, then
// variables, then files.
func (c *commandLine) topic(name string, set setter) setter {
	return func(v []string) error {
		now := claim{c.source, len(c.spec.Programs), strings.Join(v, " ")}
		before, claimed := c.topics[name]
		if claimed && before.source != now.source {
			if before.source != "" && before.value != now.value {
				c.warn("%s is ignored in favour of %s", now.source, before.source)
			}
			return nil
		}
		if err := set(v); err != nil {
			return err
		}
		if claimed && before.program != now.program && before.value != now.value {
			c.warn("the %s applies to the whole job, so %q is also used for earlier programs; --rankfile places each rank", name, now.value)
		}
		c.topics[name] = now
		return nil
	}
}

// heed applies a value that was not written for rankrun, so that a bad one gets only a warning.
func (c *commandLine) heed(source, value string, set setter) {
	if strings.TrimSpace(value) == "" {
		return
	}
	before := *c
	before.topics = maps.Clone(c.topics)
	c.source = source
	if err := set([]string{value}); err != nil {
		*c = before
		c.warn("%s=%.80q is ignored: %v", source, value, err)
	}
	c.source = ""
}

func (c *commandLine) heedAll(rules []variableRule) {
	for _, rule := range rules {
		for name := range strings.FieldsSeq(rule.names) {
			c.heed(name, job.Getenv(c.environ, name), rule.set)
		}
	}
}

func (c *commandLine) heedParameter(source, key, value string) {
	c.heed(source, value, func(v []string) error { return c.setMCA([]string{key, v[0]}) })
}

// readVariables fills in what the flags have left open.
func (c *commandLine) readVariables() {
	for _, prefix := range []string{"PRTE_MCA_", "OMPI_MCA_"} {
		for _, entry := range slices.Sorted(slices.Values(c.environ)) {
			if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) {
				c.heedParameter(name, name[len(prefix):], job.Getenv(c.environ, name))
			}
		}
	}
	c.heedAll(c.hydraVariables())
	c.heedAll(c.schedulerVariables())
	if home := job.Getenv(c.environ, "HOME"); home != "" {
		c.readParameterFile(filepath.Join(home, ".prte", "mca-params.conf"))
		c.readParameterFile(filepath.Join(home, ".openmpi", "mca-params.conf"))
		path := filepath.Join(home, ".mpiexec.hydra.conf")
		if _, err := os.Stat(path); err == nil {
			c.warn("%s is not read: put its flags on the command line", path)
		}
	}
}

func (c *commandLine) readParameterFile(path string) {
	err := hostlist.ReadLines("parameter file", path, func(line string) error {
		if key, value, ok := strings.Cut(line, "="); ok {
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = value[1 : len(value)-1]
			}
			c.heedParameter(path+": "+key, key, value)
		}
		return nil
	})
	if _, missing := os.Stat(path); err != nil && missing == nil {
		c.warn("%v", err)
	}
}
