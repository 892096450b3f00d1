//go:build !linux || portable

package topology

import "errors"

var errNoAffinity = errors.New("ranks can be placed on CPUs only on Linux, and without -tags portable: leave out --bind-to, and map by slot or node")

func allowedCPUs() ([]int, error) { return nil, errNoAffinity }

func confineThread([]int) (restore func(), err error) { return nil, errNoAffinity }
