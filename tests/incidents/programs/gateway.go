// A Go server: gateway NAME JOB OPERAND [ADDRESS].
//
// With an address it does JOB for each HTTP request, and otherwise on a timer. Like service.c, it
// adds each request's start and end to NAME.times, and watches for the file "cue".
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const pause = 40 * time.Millisecond

type node struct{ left, right *node }

var (
	cueTaken atomic.Bool
	kept     [][]byte
	index    *node
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func cued() bool {
	return syscall.Access("cue", 0) == nil && !cueTaken.Swap(true)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func compute(ms int) {
	var page [16384]byte
	for end := cpuTime() + time.Duration(ms)*time.Millisecond; cpuTime() < end; {
		sha256.Sum256(page[:])
	}
}

func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

// Returns the work of one request, which is told whether the cue has just come.
func job(name, operand string) func(cued bool) {
	number, _ := strconv.Atoi(operand)
	onCue := func(fault func()) func(bool) {
		return func(cued bool) {
			compute(1)
			if cued {
				fault()
			}
		}
	}
	open := func() *os.File {
		return must(os.OpenFile(operand, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	}
	switch name {
	case "compute":
		return onCue(func() { compute(number) })
	case "grow":
		return onCue(func() {
			for i := 0; i < number*16; i++ {
				chunk := make([]byte, 65536)
				for at := 0; at < len(chunk); at += 4096 {
					chunk[at] = 1
				}
				kept = append(kept, chunk)
			}
		})
	case "collect":
		index = tree(19)
		return onCue(func() {
			for start := time.Now(); time.Since(start).Milliseconds() < int64(number); {
				runtime.GC()
			}
		})
	case "exec":
		return onCue(func() { check(exec.Command("sh", "-c", operand).Run()) })
	case "log":
		file := open()
		return func(bool) { must(fmt.Fprintln(file, time.Now(), "served")) }
	case "commit":
		file := open()
		return func(cued bool) {
			size := 4096
			if cued {
				size = 1 << 20
			}
			must(file.Write(make([]byte, size)))
			check(file.Sync())
		}
	}
	log.Fatalf("no job called %q", name)
	return nil
}

func main() {
	work := job(os.Args[2], os.Args[3])
	var listener net.Listener
	if len(os.Args) > 4 {
		listener = must(net.Listen("tcp", os.Args[4]))
	}
	times := must(os.Create(os.Args[1] + ".times"))
	request := func(due time.Time) {
		work(cued())
		fmt.Fprintf(times, "%.6f %.6f\n", float64(due.UnixNano())/1e9,
			float64(time.Now().UnixNano())/1e9)
	}
	if listener != nil {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			request(time.Now())
			fmt.Fprintln(w, "ok")
		})))
	}
	for due := time.Now(); ; time.Sleep(pause) {
		request(due)
		due = time.Now().Add(pause)
	}
}
