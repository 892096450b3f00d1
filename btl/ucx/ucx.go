// Package ucx reaches InfiniBand and RoCE fabrics through the UCX library.
//
// It is built with the tag "ucx", which needs cgo and UCX's headers. The library
// itself is loaded by Open, so the same program runs on hosts that lack it.
//
// A link is the one UCX endpoint to another module, and lasts as long as both do.
// A lane is a btl.Endpoint: an authenticated, ordered stream of frames over a link.
// Frames travel in packets, which are active messages.
//
//	link.take        neighbour.go  connects, on a host, a worker that serves one peer
//	lane.Commit      lane.go       fills a packet and sends it
//	module.Poll      module.go     takes UCX's events, in one call into C
//	lane.receive     receive.go    restores the order, and delivers frames
//	lane.Get, Put    rdma.go       with keys from memory.go
package ucx

// Options tune the module. The zero value gives the defaults.
type Options struct {
	// Library is the path of libucp. By default the dynamic linker looks for it.
	Library string
}
