package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
)

func (c *commandLine) openMPIFlags() []flag {
	s, mapping, binding := &c.spec, c.setMapping(), c.setBinding()
	perSocket := func(v []string) error { return mapping([]string{"ppr:" + v[0] + ":socket"}) }
	return []flag{
		{"--mca, --prtemca", "KEY VALUE", "a parameter for transports, hosts, ssh or placement", c.setMCA},
		{"--default-hostfile", "FILE", "hosts for a job that names none", c.setDefaultHostFile()},
		{"--rankfile, -rf", "FILE", "read each rank's host and cores from a file", c.setRankFile()},
		{"--cpu-list, --cpu-set", "LIST", "use only these cores", c.setCPUList()},
		{"--use-hwthread-cpus", "", "count hardware threads, not cores", on(&c.mapping.threads)},
		{"--nolocal", "", "put no rank on this host", on(&s.NoLocal)},
		{"--nooversubscribe", "", "refuse more ranks than slots", on(&s.NoOversubscribe)},
		{"--display-map", "", "first print each rank's host and CPUs", on(&s.DisplayMap)},
		{"--app", "FILE", "read flags and programs from a file, one program a line", c.include},
		{"--oversubscribe", "", "accepted: more ranks than CPUs always works", c.topic("oversubscription", accept)},
		{"--allow-run-as-root", "", "accepted: root needs no permission", accept},

		{"-c", "N", "", count(&c.program.Ranks)},
		{"-s", "", "", on(&s.Preload)},
		{"--gmca, --omca, --gomca, --pmixmca, --gpmixmca", "KEY VALUE", "", c.setMCA},
		{"--set-env", "NAME=VALUE", "", c.export},
		{"--pernode", "", "", with(c.setPerHost(), "1")},
		{"--npersocket", "N", "", perSocket},
		{"--ppr", "N:OBJECT", "", func(v []string) error { return mapping([]string{"ppr:" + v[0]}) }},
		{"--cpus-per-proc, --cpus-per-rank", "N", "", c.topic("mapping", count(&c.mapping.pe))},
		{"--bynode", "", "", with(mapping, "node")},
		{"--byslot", "", "", with(mapping, "slot")},
		{"--bycore", "", "", with(mapping, "core")},
		{"--bysocket", "", "", with(mapping, "socket")},
		{"--bind-to-core", "", "", with(binding, "core")},
		{"--bind-to-socket", "", "", with(binding, "socket")},
		{"--bind-to-none", "", "", with(binding, "none")},
		{"--display", "LIST", "", commaList(c.setDisplay)},
		{"--display-devel-map, --display-allocation, --display-devel-allocation", "", "", on(&s.DisplayMap)},
		{"--do-not-launch", "", "", on(&s.DryRun)},
		{"--output", "LIST", "", commaList(c.setOutput)},
		{"--runtime-options", "LIST", "", commaList(c.setRuntimeOption)},
		{"--enable-recovery", "", "", on(&s.KeepGoing)},
		{"--report-state-on-timeout, --noprefix, --hetero-nodes, -q, --quiet", "", "", accept}, // it is so already
	}
}

func commaList(set setter) setter {
	return func(v []string) error { return each(set, strings.Split(strings.ToLower(v[0]), ",")) }
}

func (c *commandLine) setDisplay(v []string) error {
	word, _, _ := strings.Cut(v[0], ":")
	switch unabbreviate(word, "map", "map-devel", "allocation", "bindings") {
	case "":
		return errors.New("want map, allocation or bindings; lstopo shows a topology")
	case "bindings":
		c.spec.ReportBindings = true
	default:
		c.spec.DisplayMap = true
	}
	return nil
}

func (c *commandLine) setOutput(v []string) error {
	if v[0] != "tag" && v[0] != "rank" {
		return errors.New("only tag is supported; for files, " + outputFiles)
	}
	c.spec.TagOutput = true
	return nil
}

func (c *commandLine) setRuntimeOption(v []string) error {
	word, value, given := strings.Cut(v[0], "=")
	if !given {
		value = "true"
	}
	set, ok := map[string]setter{
		"donotlaunch": ifTrue(on(&c.spec.DryRun)), "timeout": c.setTimeout(), "recoverable": ifTrue(on(&c.spec.KeepGoing)),
		"fwd-environment": ifTrue(on(&c.spec.ForwardAll)), "report-state-on-timeout": accept,
	}[word]
	if !ok {
		return errors.New("want donotlaunch, timeout=TIME, recoverable, fwd-environment or report-state-on-timeout")
	}
	return set([]string{value})
}

// include puts a file's lines on the command line, with a colon between them.
func (c *commandLine) include(v []string) error {
	if c.included {
		return errors.New("there may be only one file of programs")
	}
	c.included = true
	err := hostlist.ReadRawLines("file of programs", v[0], func(line string) error {
		words, err := shellquote.Split(line)
		if n := len(c.inserted); n > 0 && c.inserted[n-1] != ":" && len(words) > 0 && words[0] != ":" {
			c.inserted = append(c.inserted, ":")
		}
		c.inserted = append(c.inserted, words...)
		return err
	})
	if err == nil && c.inserted == nil {
		return fmt.Errorf("%s names no program", v[0])
	}
	return err
}
