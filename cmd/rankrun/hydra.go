package main

import (
	"errors"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

func (c *commandLine) hydraFlags() []flag {
	s := &c.spec
	flags := []flag{
		{"-hosts", "LIST", "as -H, but ranks follow the list as it is written", c.inListOrder(c.addHosts)},
		{"-f", "FILE", "likewise for --hostfile", c.inListOrder(once(&s.HostFile, text))},
		{"-ppn", "N", "likewise for -N", c.inListOrder(c.setPerHost())},
		{"-genv", nameAndValue, "set a variable for all ranks", variable(&s.Env)},
		{"-env", nameAndValue, "set a variable for this program's ranks", variable(&c.program.Env)},
		{"-genvall", "", "pass the whole environment to other hosts", c.setForwarding(true)},
		{"-genvlist", "LIST", "pass these variables to all ranks", func(v []string) error { return c.exportToAll(strings.Split(v[0], ",")) }},
		{"-iface", "NAME", "network interface for messages", c.setting("IF_INCLUDE")},
		{"-launcher, -bootstrap", "NAME", "reach hosts by ssh, rsh, slurm, lsf, sge or fork", c.setLauncher()},
		{"-gpus-per-proc", "N", "let each rank see so many GPUs of its own", c.topic("GPUs", c.setGPUsPerRank)},

		{"-envall", "", "", c.setForwarding(true)},
		{"-genvnone, -envnone", "", "", c.setForwarding(false)},
		{"-envlist", "LIST", "", c.exportToProgram},
		{"-configfile", "FILE", "", c.include},
		{"-prepend-rank", "", "", on(&s.TagOutput)},
		{"-launcher-exec, -bootstrap-exec", "FILE", "", c.setLauncherFile()},
		{"-enable-x", "", "", c.addSSHOption("-X")},
		{"-disable-x", "", "", c.addSSHOption("-x")},
		{"-skip-launch-node", "", "", on(&s.NoLocal)},
		{"-disable-auto-cleanup", "", "", on(&s.KeepGoing)},
		{"-membind", "POLICY", "", setMemoryBinding},
		// These choose among Hydra's own ways to do one thing.
		{"-demux, -topolib, -localhost", "NAME", "", accept},
		{"-hybrid-hosts, -disable-hostname-propagation", "", "", accept},
	}
	for i := range flags {
		flags[i].set = c.asHydra(flags[i].set)
	}
	return flags
}

// asHydra notes that the job was written for Hydra, whose -bind-to and -map-by are not Open MPI's.
func (c *commandLine) asHydra(set setter) setter {
	return func(v []string) error {
		c.hydra = true
		return set(v)
	}
}

func (c *commandLine) inListOrder(set setter) setter {
	return func(v []string) error {
		c.spec.Wrap = true
		return set(v)
	}
}

func (c *commandLine) setForwarding(all bool) setter {
	return c.topic("environment", func([]string) error {
		c.spec.ForwardAll = all
		return nil
	})
}

func (c *commandLine) exportToProgram(v []string) error {
	all := c.spec.Env
	c.spec.Env = nil
	err := c.exportToAll(strings.Split(v[0], ","))
	c.spec.Env, c.program.Env = all, append(c.program.Env, c.spec.Env...)
	return err
}

func (c *commandLine) addSSHOption(option string) setter {
	return func([]string) error {
		c.moreSSHOptions = append(c.moreSSHOptions, option)
		return nil
	}
}

func (c *commandLine) setGPUsPerRank(v []string) error {
	if strings.EqualFold(v[0], "auto") {
		return nil
	}
	c.spec.GPUs = topology.GPUPolicy{Unlisted: true}
	return count(&c.spec.GPUs.PerRank)(v)
}

func setMemoryBinding(v []string) error {
	if v[0] != "none" && v[0] != "firsttouch" { // which is Linux's own rule
		return errors.New("memory is not bound here: run the program under numactl")
	}
	return nil
}

// launchCommand returns what reaches a host for one of Hydra's launchers, or Open MPI's plm
// components. It is nil for those that rankrun knows how to run.
func launchCommand(name string) (words []string, ok bool) {
	words, ok = map[string][]string{
		"ssh": nil, "slurm": nil, "rsh": {"rsh"}, "lsf": {"blaunch"}, "sge": {"qrsh", "-inherit", "-V"},
		"fork": {"/bin/sh", "-c", "exec /bin/sh", "sh"}, // every host is this one
	}[name]
	return words, ok
}

func (c *commandLine) setLauncher() setter {
	return c.topic("launcher", func(v []string) error {
		if _, ok := launchCommand(v[0]); !ok {
			return errors.New("want ssh, rsh, slurm, lsf, sge or fork; --launch-agent takes any other command")
		}
		c.launcher = v[0]
		return nil
	})
}

// setPLM is for Open MPI, in which "rsh" stands for ssh too, and "^" for all but those listed.
func (c *commandLine) setPLM(v []string) error {
	name := v[0]
	if avoided, ok := strings.CutPrefix(name, "^"); ok && !strings.Contains(avoided, "slurm") {
		return nil
	} else if ok || name == "rsh" {
		name = "ssh"
	}
	return c.setLauncher()([]string{name})
}

func (c *commandLine) setLauncherFile() setter {
	return c.topic("remote shell", func(v []string) error {
		c.spec.RemoteShell = []string{""}
		return text(&c.spec.RemoteShell[0])(v)
	})
}

// settleLauncher combines the launcher's name with its file and options, given in any order.
func (c *commandLine) settleLauncher() {
	s := &c.spec
	s.SSHOptions = append(s.SSHOptions, c.moreSSHOptions...)
	s.AvoidSrun = c.launcher != "" && c.launcher != "slurm"
	switch words, _ := launchCommand(c.launcher); {
	case c.launcher == "slurm" && !c.inSlurm():
		c.warn("there is no Slurm allocation, so hosts are reached by ssh; salloc makes one")
	case s.RemoteShell == nil:
		s.RemoteShell = words
	case c.launcher == "sge":
		s.RemoteShell = append(s.RemoteShell, words[1:]...)
	}
}

func (c *commandLine) inSlurm() bool {
	return job.Getenv(c.environ, "SLURM_JOB_NODELIST")+job.Getenv(c.environ, "SLURM_NODELIST") != ""
}

// setLauncherOptions gives the options to whichever command Hydra would have run.
func (c *commandLine) setLauncherOptions(v []string) error {
	if c.launcher == "slurm" || c.launcher == "" && c.inSlurm() {
		return c.topic("srun options", options(&c.spec.SrunOptions))(v)
	}
	return c.topic("ssh options", options(&c.spec.SSHOptions))(v)
}

// setHydraHostFile brings Hydra's order with it, and counts only for a job that names no hosts.
func (c *commandLine) setHydraHostFile(v []string) error {
	s := &c.spec
	if s.HostFile != "" || s.Programs[0].Hosts != nil {
		return nil
	}
	err := c.setDefaultHostFile()(v)
	if s.DefaultHostFileFrom == c.source {
		s.Wrap, c.hydra = true, true
	}
	return err
}

// hydraVariables returns those of Hydra, in the order in which they are read.
func (c *commandLine) hydraVariables() []variableRule {
	timeout := func(v []string) error {
		if strings.TrimSpace(v[0]) == "-1" { // no limit
			return nil
		}
		return c.setTimeout()(v)
	}
	environment := func(v []string) error {
		if v[0] != "all" && v[0] != "none" {
			return errors.New("want all or none")
		}
		return c.setForwarding(v[0] == "all")(nil)
	}
	return []variableRule{
		{"HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", c.setHydraHostFile},
		{"HYDRA_LAUNCHER HYDRA_BOOTSTRAP", c.setLauncher()},
		{"HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC", c.setLauncherFile()},
		// The second is how Kubeflow's operator spells it.
		{"HYDRA_LAUNCHER_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", c.setLauncherOptions},
		{"HYDRA_BINDING", c.topic("binding", c.asHydra(c.setBinding()))},
		{"HYDRA_MAPPING", c.topic("mapping", c.asHydra(c.setMapping()))},
		{"HYDRA_MEMBIND", setMemoryBinding},
		{"HYDRA_IFACE", c.setting("IF_INCLUDE")},
		{"HYDRA_ENV", environment},
		{"MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT", timeout},
		{"MPIEXEC_PREFIX_DEFAULT", on(&c.spec.TagOutput)},
		{"MPIEXEC_TIMEOUT_SIGNAL", refuse("at the timeout ranks get SIGTERM, and SIGKILL after --grace")},
		{"MPIEXEC_PORTRANGE MPIEXEC_PORT_RANGE", refuse("ranks listen on ports that the kernel picks, within net.ipv4.ip_local_port_range")},
		{"HYDRA_CONFIG_FILE", refuse("put its flags on the command line")},
		{"I_MPI_PERHOST", refuse("use -ppn")},
		{"I_MPI_PIN_DOMAIN I_MPI_PIN_PROCESSOR_LIST", c.unlessBound(refuse("use --bind-to, or --map-by with PE=n"))},
		{"HYDRA_RMK", refuse(schedulers)},
		{"HYDRA_USE_VALGRIND HYDRA_USE_STRACE HYDRA_USE_DDD", refuse("put the tool before the program")},
	}
}
