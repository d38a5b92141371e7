package resilientpg_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientpg"
)

func ExampleClassify() {
	var db *sql.DB
	reg := command.NewRegistry()
	price := command.Must(command.New(reg, command.Spec[string, int]{
		Name: "prices.get", Group: "db",
		Classify: resilientpg.Classify,
		Run: func(ctx context.Context, product string) (cents int, err error) {
			err = db.QueryRowContext(ctx, "SELECT cents FROM prices WHERE product = $1", product).Scan(&cents)
			return cents, err
		},
	}))
	log.Print(price.Execute(context.Background(), "tea"))
}
