// Command folder does the job that its argument describes, and prints the
// result. Both are JSON. It is a program of its own so that its memory is the
// fold's alone.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/ferry-outbox/ferry-go/bench/internal/fold"
	"github.com/ferry-outbox/ferry-go/bench/internal/proc"
)

func main() {
	var job fold.Job
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &job) != nil {
		log.Fatal("folder: give one job, as JSON")
	}
	result, err := job.Run(context.Background())
	if err == nil {
		result.PeakMemory, err = proc.PeakMemory(os.Getpid())
	}
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		log.Fatal("folder: ", err)
	}
}
