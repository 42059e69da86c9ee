package main

import (
	contexts "context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/wrapperspb"

	ferries "github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func show[T any](describe func(T) any) func(contexts.Context, ferries.Event[T]) error {
	return func(_ contexts.Context, event ferries.Event[T]) error {
		if got := fmt.Sprint(describe(event.Value)); got != string(event.Key) {
			return fmt.Errorf("the value is %s and the key %s", got, event.Key)
		}
		fmt.Printf("%s %s ", event.Type, event.Key)
		return nil
	}
}

func main() {
	ctx := contexts.Background()
	handle := ShopHandlers{
		v:     show(func(x v) any { return x.ID }),
		注文:    show(func(x 注文) any { return x.Größe }),
		Ping:  show(func(x Ping) any { return x.Value }),
		Note:  show(func(x Note) any { return x.Text }),
		Other: func(_ contexts.Context, m ferries.Message) error { _, err := fmt.Println("other:", m.Type); return err },
	}.Handler()
	loopBack := func(ctx contexts.Context, msgs []ferries.Message, _ func(contexts.Context) error) error {
		return handle(ctx, msgs[0])
	}

	store, _ := memory.New("shop", memory.Config{})
	outbox := NewShopOutbox(store, ShopOutboxConfig{Interceptors: []ferries.Interceptor{loopBack}})
	fmt.Println(outbox.v.Enqueue(ctx, store.NoTx(), v{ID: "k-1"}))
	fmt.Println(outbox.注文.Enqueue(ctx, store.NoTx(), 注文{7}))
	fmt.Println(outbox.Ping.Enqueue(ctx, store.NoTx(), wrapperspb.String("hello")))
	fmt.Println(outbox.Note.Enqueue(ctx, store.NoTx(), Note{"hi"}))
	fmt.Println("refused:",
		errors.Is(outbox.Note.Enqueue(ctx, store.NoTx(), Note{}), errEmpty),
		errors.Is(handle(ctx, ferries.Message{Type: NoteEventType, Value: []byte("{}")}), errEmpty))
	_ = handle(ctx, ferries.Message{Type: "Unknown"})
}
