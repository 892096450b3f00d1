// The RoCE stage lays this file over package ucx, so that every program which uses
// the module keeps collecting garbage and returning pages to the kernel.

package ucx

import (
	"runtime/debug"
	"time"
)

func init() {
	go func() {
		for {
			start := time.Now()
			debug.FreeOSMemory()
			time.Sleep(4 * time.Since(start)) // an emulated CPU has other work too
		}
	}()
}
