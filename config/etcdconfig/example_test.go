package etcdconfig_test

import (
	"context"
	"log"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config/etcdconfig"
)

func ExampleWatch() {
	ctx, reg := context.Background(), command.NewRegistry()

	fleet := etcdconfig.Config{URL: "etcd://etcd-1,etcd-2,etcd-3", Key: "/checkout/settings"}
	if err := etcdconfig.Watch(ctx, reg, fleet); err != nil {
		log.Fatal(err)
	}
}

func ExampleEditor_Set() {
	editor, err := etcdconfig.NewEditor(etcdconfig.Config{URL: "etcd://localhost"})
	if err != nil {
		log.Fatal(err)
	}
	defer editor.Close()
	if err := editor.Set(context.Background(), "users.get", map[string]string{"timeout.limit": "1s"}); err != nil {
		log.Print(err)
	}
}
