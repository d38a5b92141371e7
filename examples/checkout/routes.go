package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

var (
	validName     = regexp.MustCompile(`^[\w-]{1,64}$`)
	errBadRequest = errors.New("names are 1 to 64 letters, digits, - or _, and cents is a whole number above 0")
)

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /prices/{name}", endpoint(func(r *http.Request, product string) (price, error) {
		return s.getPrice.Execute(r.Context(), product)
	}))
	mux.Handle("PUT /prices/{name}", endpoint(func(r *http.Request, product string) (price, error) {
		cents, err := strconv.ParseInt(r.FormValue("cents"), 10, 32)
		if err != nil {
			return price{}, errBadRequest
		}
		// Even a write that failed, or whose caller has left, may have been committed.
		defer s.getPrice.Invalidate(context.WithoutCancel(r.Context()), product)
		return s.setPrice.Execute(r.Context(), price{product, int(cents)})
	}))
	mux.Handle("GET /orders/{name}", endpoint(func(r *http.Request, id string) (order, error) {
		return s.getOrder.Execute(r.Context(), id)
	}))
	mux.Handle("PUT /orders/{name}", endpoint(func(r *http.Request, id string) (order, error) {
		p, err := s.getPrice.Execute(r.Context(), r.FormValue("product"))
		if err != nil {
			return order{}, err
		}
		return s.placeOrder.Execute(r.Context(), order{ID: id, Product: p.Product, Cents: p.Cents})
	}))
	return mux
}

// endpoint checks the name in the path, and answers with handle's result as JSON.
func endpoint[T any](handle func(r *http.Request, name string) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var result T
		err := errBadRequest
		if name := r.PathValue("name"); validName.MatchString(name) {
			result, err = handle(r, name)
		}
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // it fails only if the client has left
		case errors.Is(err, pgx.ErrNoRows):
			http.Error(w, "no such product or order", http.StatusNotFound)
		case errors.Is(err, errOrderTaken):
			http.Error(w, errOrderTaken.Error(), http.StatusConflict)
		case errors.Is(err, errBadRequest) || classify(err) == command.Answer:
			http.Error(w, errBadRequest.Error(), http.StatusBadRequest)
		default:
			log.Print(err)
			http.Error(w, "try again later", resilienthttp.StatusOf(err))
		}
	}
}
