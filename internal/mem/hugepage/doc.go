// Package hugepage speeds up the kernel's copies between processes.
//
// The kernel looks up and pins each page that it copies, which with small pages takes
// as long as the copy. So once a buffer has lost about as much time as the move costs,
// the kernel is asked to move it to huge pages. Its address and its contents stay the same.
package hugepage
