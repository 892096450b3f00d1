package self

import "github.com/rankwire/rankwire/btl"

// NewHub returns a hub with other limits than the defaults.
func NewHub(limits btl.Limits, queueBytes int) *Hub {
	return &Hub{ownLimits: limits, queueBytes: queueBytes}
}
