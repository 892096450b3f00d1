// Package ucx reaches InfiniBand and RoCE fabrics through the UCX library.
//
// It is built with the tag "ucx", which needs cgo and UCX's headers. The library
// itself is loaded by Open, so the same program runs on hosts that lack it.
package ucx

// Options tune the module. The zero value gives the defaults.
type Options struct {
	// Library is the path of libucp. By default the dynamic linker looks for it.
	Library string
}
