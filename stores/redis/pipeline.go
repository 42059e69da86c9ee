package redis

import (
	"reflect"
	"runtime"
	"slices"
	"sync"

	driver "github.com/redis/go-redis/v9"
)

// A sourceLine is where a function is written.
type sourceLine struct {
	file string
	line int
}

// executorOf returns where the function that executes pipe is written. Inlining
// gives a function other names and addresses, but leaves that the same.
func executorOf(pipe driver.Pipeliner) (at sourceLine) {
	if exec := reflect.ValueOf(pipe).Elem().FieldByName("exec"); exec.Kind() == reflect.Func && !exec.IsNil() {
		at.file, at.line = runtime.FuncForPC(exec.Pointer()).FileLine(exec.Pointer())
	}
	return at
}

// txExecutors are those of the transactions of each kind of client. A Ring is
// left out, since it splits a transaction among its shards.
var txExecutors = sync.OnceValue(func() []sourceLine {
	return []sourceLine{
		executorOf(new(driver.Client).TxPipeline()),
		executorOf(new(driver.Tx).TxPipeline()),
		executorOf(new(driver.Conn).TxPipeline()),
		executorOf(new(driver.ClusterClient).TxPipeline()),
		executorOf(new(driver.MultiDBClient).TxPipeline()),
	}
})

// isTransaction reports whether pipe runs inside MULTI/EXEC. The two kinds of
// pipeline have one type, and differ only in the function that executes them.
// A Pipeliner that does not come from go-redis is taken on trust.
func isTransaction(pipe driver.Pipeliner) bool {
	if pipe == nil {
		return false
	}
	p, ok := pipe.TxPipeline().(*driver.Pipeline) // pipe itself, or the one that it wraps
	return !ok || p != nil && slices.Contains(txExecutors(), executorOf(p))
}
