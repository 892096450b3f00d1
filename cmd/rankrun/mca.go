package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

// setting returns a setter for RANKWIRE_name. It checks at once, so that errors name the flag.
func (c *commandLine) setting(name string) setter {
	return func(v []string) error {
		if strings.TrimSpace(v[0]) == "" {
			return errEmpty
		}
		if c.source != "" && job.Getenv(slices.Concat(c.environ, c.spec.Env), "RANKWIRE_"+name) != "" {
			return nil // another launcher's variable does not override ours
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

// parameters returns the setters for Open MPI's parameters, by canonicalKey.
func (c *commandLine) parameters() map[string]setter {
	s := &c.spec
	return map[string]setter{
		"btl":                   c.topic("btl", func(v []string) error { return c.setMCATransports(v[0]) }),
		"btl_tcp_if_include":    c.setting("IF_INCLUDE"),
		"btl_tcp_if_exclude":    c.setting("IF_EXCLUDE"),
		"btl_tcp_eager_limit":   c.setting("CCI_EAGER_LIMIT"),
		"btl_sm_eager_limit":    c.setting("SHM_EAGER_LIMIT"),
		"btl_vader_eager_limit": c.setting("SHM_EAGER_LIMIT"),

		"default_hostfile":    c.setDefaultHostFile(),
		"set_default_slots":   c.topic("slots", c.setDefaultSlots),
		"keep_fqdn_hostnames": accept, // names are never shortened

		"plm":                   c.setPLM,
		"plm_ssh_agent":         c.topic("remote shell", c.setFirstAgent),
		"plm_ssh_args":          c.topic("ssh options", options(&s.SSHOptions)),
		"plm_slurm_args":        c.topic("srun options", options(&s.SrunOptions)),
		"plm_ssh_no_tree_spawn": ifTrue(with(c.topic("fan-out", count(&s.FanOut)), strconv.Itoa(hostlist.MaxHosts))),

		"rmaps_mapping_policy":        c.setMapping(),
		"rmaps_ranking_policy":        c.setRanking(),
		"rmaps_oversubscribe":         accept,
		"rmaps_no_oversubscribe":      c.topic("oversubscription", ifTrue(on(&s.NoOversubscribe))),
		"rmaps_no_schedule_local":     ifTrue(on(&s.NoLocal)),
		"rmaps_display_map":           ifTrue(on(&s.DisplayMap)),
		"rmaps_rank_file_path":        c.setRankFile(),
		"rankfile":                    c.setRankFile(),
		"hwloc_binding_policy":        c.setBinding(),
		"hwloc_cpu_list":              c.setCPUList(),
		"hwloc_cpu_set":               c.setCPUList(),
		"hwloc_use_hwthreads_as_cpus": ifTrue(on(&c.mapping.threads)),
		"hwloc_report_bindings":       ifTrue(on(&s.ReportBindings)),

		"odls_sigkill_timeout": c.setGrace(),
		"tag_output":           ifTrue(on(&s.TagOutput)),
		"mca_env_list":         c.topic("variables", func(v []string) error { return c.exportToAll(strings.Split(v[0], ";")) }),
	}
}

// canonicalKey gives a parameter one name for Open MPI 4 and 5.
func canonicalKey(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "orte_"), "prte_")
	if key == "rsh_agent" {
		return "plm_ssh_agent"
	}
	return strings.NewReplacer("_base_", "_", "rmaps_default_", "rmaps_", "hwloc_default_", "hwloc_", "plm_rsh_", "plm_ssh_").Replace(key)
}

// adviceFor returns what to use in place of a parameter that concerns where or how ranks run.
func adviceFor(key string) string {
	framework, _, _ := strings.Cut(canonicalKey(key), "_")
	advice := map[string]string{
		"rmaps": "--map-by and --rank-by place ranks",
		"hwloc": "--bind-to binds ranks to CPUs, and numactl to memory",
		"ras":   "-H and --hostfile name hosts",
		"plm":   "--launch-agent and --fan-out say how hosts are reached",
		"odls":  "a wrapper script can prepare each rank",
		"oob":   "rankrun opens no port of its own, and -iface chooses the network for messages",
		"btl":   "rankrun info lists the settings of the transports",
	}[framework]
	switch {
	case advice != "":
		return advice
	case strings.HasPrefix(key, "mca_base_param_file") || strings.HasPrefix(key, "mca_base_env"):
		return "give parameters with --mca or in ~/.openmpi/mca-params.conf, and variables with -x"
	case strings.HasPrefix(key, "orte_") || strings.HasPrefix(key, "prte_"):
		return "rankrun --help lists the flags"
	}
	return ""
}

func (c *commandLine) setMCA(v []string) error {
	key, value := v[0], v[1]
	if set, ok := c.parameters()[canonicalKey(key)]; ok {
		return set([]string{value})
	}
	if key == "pml" && (c.source == "" || !c.pmlGiven) {
		c.bypassesBTL, c.pmlGiven = c.bypassesBTL || value == "ucx" || value == "cm", true
	}
	// Sites set many variables for Open MPI's insides, and those are passed over.
	switch name, advice := cmp.Or(c.source, "--mca "+key), adviceFor(key); {
	case advice != "":
		c.warn("%s has no counterpart here, and is ignored; %s", name, advice)
	case c.source == "":
		c.warn("%s has no counterpart here, and is ignored", name)
	}
	return nil
}

func ifTrue(set setter) setter {
	return func(v []string) error {
		switch strings.ToLower(strings.TrimSpace(v[0])) {
		case "1", "t", "true", "y", "yes", "on", "enabled":
			return set(nil)
		case "0", "f", "false", "n", "no", "off", "disabled":
			return nil
		}
		return errors.New("want true or false")
	}
}

// options drops what Slurm sets in every allocation for other launchers, whose steps do not overlap.
func options(field *[]string) setter {
	return func(v []string) (err error) {
		*field, err = shellquote.Split(v[0])
		*field = slices.DeleteFunc(*field, func(word string) bool { return word == "--external-launcher" })
		return err
	}
}

// setFirstAgent takes, of "ssh -x : rsh", the first that is installed.
func (c *commandLine) setFirstAgent(v []string) error {
	for choice := range strings.SplitSeq(v[0], " : ") {
		if err := command(&c.spec.RemoteShell)([]string{choice}); err != nil {
			return err
		}
		if _, err := exec.LookPath(c.spec.RemoteShell[0]); err == nil {
			break
		}
	}
	if slices.Equal(c.spec.RemoteShell, []string{"ssh"}) {
		c.spec.RemoteShell = nil // with our own options
	}
	return nil
}

func (c *commandLine) setDefaultSlots(v []string) error {
	if level, ok := levelNamed(strings.TrimSuffix(strings.ToLower(v[0]), "s")); ok {
		c.spec.SlotFor = level
	} else if count(&c.spec.DefaultSlots)(v) != nil {
		return errors.New("want a number, cores, hwthreads, numas or sockets")
	}
	return nil
}

func (c *commandLine) setDefaultHostFile() setter {
	return c.topic("host file", func(v []string) error {
		if v[0] == "none" {
			return nil
		}
		c.spec.DefaultHostFileFrom = cmp.Or(c.source, "the default host file")
		return text(&c.spec.DefaultHostFile)(v)
	})
}

// exportToAll is -x for the whole job, wherever it stands. What is already there wins.
func (c *commandLine) exportToAll(entries []string) error {
	programs, env := c.spec.Programs, c.spec.Env
	c.spec.Programs, c.spec.Env = nil, nil
	err := each(c.export, slices.DeleteFunc(entries, func(entry string) bool { return entry == "" }))
	c.spec.Programs, c.spec.Env = programs, append(c.spec.Env, env...)
	return err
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
			c.warn("%s: no transport would be left, so the list is ignored", cmp.Or(c.source, "--mca btl"))
			return nil
		}
	case lacking != nil:
		// The rest of such a list seldom reaches other hosts.
		c.warn("%s: there is no %s transport here, so the list is ignored", cmp.Or(c.source, "--mca btl"), strings.Join(lacking, " or "))
		return nil
	}
	before := len(c.spec.Env)
	if err := c.setting("BTL")([]string{strings.Join(chosen, ",")}); err != nil {
		return err
	}
	if len(c.spec.Env) > before {
		c.mcaTransports = c.spec.Env[before]
	}
	return nil
}

// dropBypassedTransports forgets a list that Open MPI would not have used for messages.
func (c *commandLine) dropBypassedTransports() {
	if i := slices.Index(c.spec.Env, c.mcaTransports); i >= 0 && c.bypassesBTL {
		c.warn("%s: that pml does not use it, so the list is ignored", cmp.Or(c.topics["btl"].source, "--mca btl"))
		c.spec.Env = slices.Delete(c.spec.Env, i, i+1)
	}
}
