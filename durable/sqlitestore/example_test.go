package sqlitestore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "jobs")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	for range 2 { // as if the program were started twice
		if err := greetOnce(context.Background(), filepath.Join(dir, "jobs.db")); err != nil {
			fmt.Println(err)
		}
	}
	// Output: hello, world
}

func greetOnce(ctx context.Context, path string) error {
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	queue, err := durable.New(store, durable.Options{KeepFor: 24 * time.Hour}) // after a day it would greet again
	if err != nil {
		return err
	}
	defer queue.Close()

	greet, err := durable.Register(queue, durable.Spec[string, int]{
		Kind: "greet",
		Run:  func(_ context.Context, name string) (int, error) { return fmt.Println("hello,", name) },
	})
	if err == nil {
		_, err = greet.Do(ctx, "greeting-1", "world")
	}
	return err
}
