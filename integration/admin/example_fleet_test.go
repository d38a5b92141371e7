package admin_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/resilient/resilient/integration/admin"
)

func ExampleNewFleet() {
	ctx, mux := context.Background(), http.NewServeMux()
	dashboard, err := admin.NewFleet(ctx,
		admin.Fleet{Addresses: []string{"shop-headless:8080/admin"}, Token: os.Getenv("RESILIENT_TOKEN")},
		admin.Options{Token: os.Getenv("DASHBOARD_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/fleet/", dashboard)
}
