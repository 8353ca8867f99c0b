// Answers each connection to port 7001. A line with a number costs that many seconds of computing.
package main

import (
	"fmt"
	"net"
	"time"
)

//go:noinline
func priceBasket(sum uint64) uint64 {
	for i := uint64(0); i < 1000000; i++ {
		sum = (sum*6364136223846793005 + i) ^ sum>>29
	}
	return sum
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:7001")
	for err == nil {
		var client net.Conn
		if client, err = listener.Accept(); err == nil {
			var seconds time.Duration
			var sum uint64
			fmt.Fscan(client, &seconds)
			for start := time.Now(); time.Since(start) < seconds*time.Second; {
				sum = priceBasket(sum)
			}
			fmt.Fprintln(client, sum)
			client.Close()
		}
	}
	panic(err)
}
