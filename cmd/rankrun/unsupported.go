package main

import "errors"

const (
	outputFiles = `run sh -c 'exec PROGRAM >out.$RANKWIRE_RANK 2>&1'`
	schedulers  = "the scheduler is known by its variables, and -H or --hostfile overrides it"
)

func refuse(advice string) setter {
	return func([]string) error { return errors.New("not supported: " + advice) }
}

// unsupportedFlags are those of mpirun and mpiexec that have no counterpart. They are refused if
// the job would differ without them, and otherwise get a warning.
func (c *commandLine) unsupportedFlags() []flag {
	ignore := func(names, values, advice string) flag {
		return flag{names, values, "", func([]string) error {
			c.warn("%s has no counterpart here, and is ignored; %s", names, advice)
			return nil
		}}
	}
	const debugger = "see --stall, --check and --trace, or attach a debugger to a rank"
	return []flag{
		{"--add-host, --add-hostfile", "HOSTS", "", refuse("name all hosts with -H or --hostfile")},
		{"--max-vm-size", "N", "", refuse("name the hosts to use with -H")},
		{"-rankmap", "LIST", "", refuse("use -hosts with a host for each rank, or --rankfile")},
		{"-order-nodes", "ORDER", "", refuse("sort the host file")},
		{"-rmk", "NAME", "", refuse(schedulers)},
		{"--output-filename, --output-directory, -outfile-pattern, -errfile-pattern, -outfile, -errfile", "FILE", "", refuse(outputFiles)},
		{"--merge-stderr-to-stdout", "", "", refuse("put 2>&1 after the command")},
		{"--xml", "", "", refuse("--tag-output marks each line with its rank")},
		{"-prepend-pattern", "PATTERN", "", refuse("-prepend-rank marks each line with its rank")},
		{"--xterm", "RANKS", "", refuse("put xterm -e before the program")},
		{"--stop-on-exec, --stop-in-init, --stop-in-app, --debug", "", "", refuse(debugger)},
		{"--path", "PATH", "", refuse("use -x PATH=...")},
		{"--unset-env", "NAME", "", refuse("put env -u NAME before the program")},
		{"--append-env, --prepend-env", "NAME", "", refuse("give the whole value with -x")},
		{"--preload-files", "FILES", "", refuse("--preload-binary copies only the program; use scp or sbcast")},
		{"--set-cwd-to-session-dir", "", "", refuse("use -wdir")},
		{"--tune, --am", "FILE", "", refuse("give its parameters with --mca and -x")},
		{"--with-ft", "MODE", "", refuse("use --keep-going")},
		{"--forward-signals", "LIST", "", refuse("SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP and SIGCONT are always passed on")},
		{"--dvm, --ompi-server, -nameserver", "ADDRESS", "", refuse("jobs meet through mpi.Accept and mpi.Connect")},
		ignore("--prefix", "DIR", "rankrun is sought at the same path and in PATH, or use --preload-binary"),
		ignore("--tmpdir", "DIR", "set TMPDIR"),
		ignore("--timestamp-output", "", "pipe the output through ts"),
		ignore("--get-stack-traces", "", "--timeout reports what each rank waits for, and SIGQUIT prints stacks"),
		ignore("--spawn-timeout", "TIME", "use --timeout, or ssh's ConnectTimeout"),
		ignore("--verbose", "", "--display-map shows the placement"),
		ignore("-v", "", "--display-map shows the placement"),
		ignore("-print-all-exitcodes", "", "the first rank to fail is named, and with --keep-going all that die"),
		ignore("-usize", "SIZE", "max_slots limits what may be spawned"),
	}
}
