// Has threads that find no goroutine to run, and a timer that gives them one again.
package main

import (
	"runtime"
	"time"
)

func main() {
	turns := make(chan bool)
	go func() {
		runtime.LockOSThread()
		for range turns {
		}
	}()
	for i := 0; i < 4; i++ {
		time.Sleep(300 * time.Millisecond)
		turns <- true
	}
}
