package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

// setting returns a setter for RANKWIRE_name. It checks at once, so that errors name the flag.
func (c *commandLine) setting(name string) setter {
	return func(v []string) error {
		if strings.TrimSpace(v[0]) == "" {
			return errEmpty
		}
		entry := []string{"RANKWIRE_" + name + "=" + v[0]}
		if _, err := settings.Load(func(name string) string { return job.Getenv(entry, name) }); err != nil {
			if cause := errors.Unwrap(err); cause != nil {
				return cause
			}
			return err
		}
		c.spec.Env = append(c.spec.Env, entry...)
		return nil
	}
}

func (c *commandLine) setMCA(v []string) error {
	if v[0] == "btl" {
		return c.setMCATransports(v[1])
	}
	c.bypassesBTL = c.bypassesBTL || v[0] == "pml" && (v[1] == "ucx" || v[1] == "cm")
	name, ok := map[string]string{
		"btl_tcp_if_include":    "IF_INCLUDE",
		"btl_tcp_if_exclude":    "IF_EXCLUDE",
		"btl_tcp_eager_limit":   "CCI_EAGER_LIMIT",
		"btl_sm_eager_limit":    "SHM_EAGER_LIMIT",
		"btl_vader_eager_limit": "SHM_EAGER_LIMIT",
	}[v[0]]
	if !ok {
		c.warn("--mca %s has no counterpart here, and is ignored", v[0])
		return nil
	}
	return c.setting(name)(v[1:])
}

// setMCATransports translates Open MPI's list, which "^" turns into a list of those to avoid.
func (c *commandLine) setMCATransports(list string) error {
	ours := map[string]string{"self": "self", "sm": "shm", "vader": "shm", "tcp": "cci-tcp", "uct": "ucx"}
	foreign := []string{"openib", "ofi", "usnic", "smcuda", "ugni", "portals4"}
	list, avoid := strings.CutPrefix(strings.ToLower(strings.TrimSpace(list)), "^")
	var chosen, lacking []string
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		switch module, ok := ours[name]; {
		case !ok && !slices.Contains(foreign, name):
			return fmt.Errorf("%q is not one of self, sm, vader, tcp, uct", name)
		case !ok:
			lacking = append(lacking, name)
		case !slices.Contains(chosen, module):
			chosen = append(chosen, module)
		}
	}
	switch {
	case chosen == nil && lacking == nil:
		return errEmpty
	case avoid && chosen == nil:
		return nil
	case avoid:
		chosen = slices.DeleteFunc([]string{"self", "shm", "cci-tcp"}, func(module string) bool { return slices.Contains(chosen, module) })
		if !slices.ContainsFunc(chosen, func(module string) bool { return module != "self" }) {
			c.warn("--mca btl: no transport would be left, so the list is ignored")
			return nil
		}
	case lacking != nil:
		// The rest of such a list seldom reaches other hosts.
		c.warn("--mca btl: there is no %s transport here, so the list is ignored", strings.Join(lacking, " or "))
		return nil
	}
	if err := c.setting("BTL")([]string{strings.Join(chosen, ",")}); err != nil {
		return err
	}
	c.mcaTransports = c.spec.Env[len(c.spec.Env)-1]
	return nil
}

// dropBypassedTransports forgets a list that Open MPI would not have used for messages.
func (c *commandLine) dropBypassedTransports() {
	if i := slices.Index(c.spec.Env, c.mcaTransports); i >= 0 && c.bypassesBTL {
		c.warn("--mca btl: that pml does not use it, so the list is ignored")
		c.spec.Env = slices.Delete(c.spec.Env, i, i+1)
	}
}
