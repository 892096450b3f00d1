//go:build !linux || portable

package platform

// Portable is true where only calls that every Unix has are used: on other systems than Linux, and with -tags portable.
const Portable = true
