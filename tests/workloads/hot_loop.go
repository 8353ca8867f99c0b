// Computes in a method that is inlined twice over, and prints that stack as Go's runtime sees it.
package main

import "runtime"

type cart struct{ sum uint64 }

//go:noinline
func (c *cart) spin(rounds int) {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		println(frame.Function, frame.Line)
	}
	for i := 0; i < rounds; i++ {
		c.sum = (c.sum*6364136223846793005 + uint64(i)) ^ c.sum>>29
	}
}

func (c *cart) inner() { c.spin(40000000) }

func outer(c *cart) { c.inner() }

//go:noinline
func serve() { outer(&cart{1}) }

func main() { serve() }
