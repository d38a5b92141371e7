// Command sql guards the calls to a database.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/resilient/resilient/command"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "products")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "products.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT UNIQUE)"); err != nil {
		return err
	}
	reg := command.NewRegistry()
	s, err := newStore(reg, db)
	if err != nil {
		return err
	}

	for _, name := range []string{"tea", "coffee", "tea"} {
		_, err := s.add.Execute(ctx, name)
		fmt.Printf("add %s: %t\n", name, err == nil)
	}
	_, err = s.name.Execute(ctx, 42)
	fmt.Println("product 42 is missing:", errors.Is(err, sql.ErrNoRows))
	n, err := s.count(ctx)
	if err != nil {
		return err
	}
	fmt.Println(n, "products:")
	if err := printAll(ctx, s); err != nil {
		return err
	}
	stats := s.list.Stats()
	fmt.Println(stats.Calls, "calls,", stats.Failed, "failures")
	return nil
}

func printAll(ctx context.Context, s *store) error {
	products, err := s.list.Execute(ctx, "a")
	if err != nil {
		return err
	}
	defer products.Close()
	for products.Next() {
		var name string
		if err := products.Scan(&name); err != nil {
			return err
		}
		fmt.Println(name)
	}
	return products.Err()
}
