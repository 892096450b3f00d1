package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// printInfo describes the modules on this host, and the settings that env gives.
func printInfo(out io.Writer, env []string) error {
	getenv := func(name string) string { return job.Getenv(env, name) }
	s, err := settings.Load(getenv)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n\nMODULE\tEAGER LIMIT\tMAX PAYLOAD\tMAX RDMA\n", banner())
	var remarks []string
	for _, m := range wireup.Survey(s) {
		if m.Err != nil {
			remarks = append(remarks, fmt.Sprintf("%s is unavailable: %s", m.Name, strings.ReplaceAll(m.Err.Error(), "\n", "; ")))
			continue
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", m.Name, bytesText(m.Limits.EagerLimit), bytesText(m.Limits.MaxPayload), bytesText(m.Limits.MaxRDMA))
		if s.BTL != nil && m.Name != "self" && !slices.Contains(s.BTL, m.Name) {
			remarks = append(remarks, m.Name+" is left out by RANKWIRE_BTL")
		}
	}
	for _, remark := range remarks {
		fmt.Fprintln(w, remark)
	}
	fmt.Fprintln(w, "\nSETTING\tVALUE\tFROM")
	for name, value := range s.All {
		from := "default"
		if strings.TrimSpace(getenv(name)) != "" {
			from = "set"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", name, cmp.Or(value, "-"), from)
	}
	return w.Flush()
}

// bytesText uses the largest unit that loses nothing.
func bytesText(n int) string {
	if n == 0 {
		return "none"
	}
	units := []string{"B", "KiB", "MiB", "GiB"}
	for ; n%1024 == 0 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return fmt.Sprint(n, " ", units[0])
}
