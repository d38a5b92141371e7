package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/resilient/resilient/cache"
)

var began = time.Now()

// during reports whether the time is between two seconds of a cycle of two minutes.
func during(from, to float64) bool {
	second := math.Mod(time.Since(began).Seconds(), 120)
	return from <= second && second < to
}

func chance(share float64) bool { return rand.Float64() < share }

// respond takes about as long as typical, or until ctx ends.
func respond(ctx context.Context, typical time.Duration) (string, error) {
	select {
	case <-time.After(time.Duration(float64(typical) * math.Exp(0.3*rand.NormFloat64()))):
		return "ok", nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// drive makes about perSecond calls a second, with random keys, however slow they are.
func drive(ctx context.Context, perSecond float64, call func(context.Context, int) (string, error)) {
	phase := 2 * math.Pi * rand.Float64()
	go func() {
		for next := time.Now(); ctx.Err() == nil; {
			swell := 1 + 0.2*math.Sin(phase+time.Since(began).Seconds()/25)
			next = next.Add(time.Duration(rand.ExpFloat64() / (perSecond * swell) * float64(time.Second)))
			time.Sleep(time.Until(next))
			go func() { _, _ = call(ctx, rand.IntN(200)) }()
		}
	}()
}

// flakyStore is a shared cache that has every entry, when it is up.
type flakyStore struct{}

func (flakyStore) err() error {
	if during(60, 95) {
		return errors.New("redis: connection pool timeout")
	}
	return nil
}

func (s flakyStore) Get(context.Context, string) (cache.Entry[string], bool, error) {
	return cache.Entry[string]{Value: "ok", Stored: time.Now()}, chance(0.9), s.err()
}

func (s flakyStore) Set(context.Context, string, cache.Entry[string], time.Duration) error {
	return s.err()
}

func (s flakyStore) Delete(context.Context, string) error { return s.err() }
