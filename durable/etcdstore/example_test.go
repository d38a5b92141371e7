package etcdstore_test

import (
	"context"
	"log"
	"os"

	"github.com/resilient/resilient/durable/etcdstore"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := etcdstore.Open(ctx, etcdstore.Config{
		URL:      "etcd://etcd-1:2379,etcd-2:2379,etcd-3:2379",
		CAFile:   "/etc/etcd/ca.pem",
		Username: "jobs",
		Password: os.Getenv("ETCD_PASSWORD"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
}
