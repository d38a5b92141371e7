package command_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/timeout"
)

type User struct{ Name string }

var (
	guest         = User{Name: "guest"}
	errNoSuchUser = errors.New("no such user")
)

func fetchUser(_ context.Context, id int) (User, error) {
	switch id {
	case 0:
		return User{}, errNoSuchUser
	case 13:
		return User{}, errors.New("connection reset")
	}
	return User{Name: "user " + strconv.Itoa(id)}, nil
}

func Example() {
	ctx := context.Background()
	reg := command.NewRegistry()
	getUser := command.Must(command.New(reg, command.Spec[int, User]{
		Name:     "users.get",
		Run:      fetchUser,
		Fallback: fallback.Value[int](guest),
		CacheKey: func(_ context.Context, id int) string { return strconv.Itoa(id) },
		Classify: func(err error) command.Class {
			if errors.Is(err, errNoSuchUser) {
				return command.Answer
			}
			return command.Failure
		},
		Settings: func(s *config.Settings) { s.Timeout.Limit = 2 * time.Second },
	}))

	user, err := getUser.Execute(ctx, 42)
	fmt.Println(user, err)
	for _, id := range []int{42, 13, 0} {
		res := getUser.ExecuteResult(ctx, id)
		fmt.Println(res.Value, res.Source, res.Cause, res.Err)
	}
	// Output:
	// {user 42} <nil>
	// {user 42} cache <nil> <nil>
	// {guest} fallback connection reset <nil>
	// {} run <nil> no such user
}

func ExampleDo() {
	ctx, reg := context.Background(), command.NewRegistry()
	user, err := command.Do(ctx, reg, "users", func(ctx context.Context) (User, error) {
		return fetchUser(ctx, 7)
	}, nil)
	fmt.Println(user, err)

	err = reg.Do(ctx, "users", func(ctx context.Context) (err error) {
		user, err = fetchUser(ctx, 8)
		return err
	})
	fmt.Println(user, err)
	// Output:
	// {user 7} <nil>
	// {user 8} <nil>
}

func ExampleRegistry_Set() {
	reg := command.NewRegistry()
	getUser := command.Must(command.New(reg, command.Spec[int, User]{Name: "users.get", Run: fetchUser}))
	err := errors.Join(
		getUser.Disable(config.Circuit),
		getUser.Configure(func(s *config.Settings) { s.Bulkhead.Limit = 50 }),
		reg.Set("users.get", map[string]string{"timeout.limit": "1s", "retry.max_attempts": "5"}),
		reg.Set("*", map[string]string{"retry.enabled": "on"}),
		reg.Unset("users.get", "timeout.limit"),
	)
	s := getUser.Settings()
	fmt.Println(err, s.Timeout.Limit, s.Retry.Enabled, s.Retry.MaxAttempts)
	fmt.Println(reg.Set("users.get", map[string]string{"timeout.limit": "250"}))
	// Output:
	// <nil> 5s true 5
	// command "users.get": timeout.limit: "250" is not allowed: a duration needs a unit, such as 250ms or 250s, or auto
}

func ExampleRegistry_Events() {
	reg := command.NewRegistry()
	sub := reg.Events().Subscribe(events.CircuitOpened, events.TimedOut)
	defer sub.Close()

	getUser := command.Must(command.New(reg, command.Spec[int, User]{Name: "users.get", Run: fetchUser}))
	for range 20 {
		_, _ = getUser.Execute(context.Background(), 13)
	}
	fmt.Println(<-sub.C)
	st := getUser.Stats()
	fmt.Println(st.Circuit, st.Failed, st.Count(events.CircuitOpened))
	// Output:
	// users.get CircuitOpened reason="opened after 20 failures in a row; no call has succeeded yet"
	// open 20 1
}

func ExampleNewBatch() {
	ctx, reg := context.Background(), command.NewRegistry()
	type found = map[int]collapser.Result[User]
	users := command.Must(command.NewBatch(reg, command.Spec[[]int, found]{
		Name: "users.batch",
		Run: func(_ context.Context, ids []int) (found, error) {
			all := found{}
			for _, id := range ids { // one query for all of them, in real life
				all[id] = collapser.Result[User]{Value: User{Name: "user " + strconv.Itoa(id)}}
			}
			return all, nil
		},
	}))
	user, err := users.Get(ctx, 42)
	fmt.Println(user, err)
	// Output: {user 42} <nil>
}

// The two tests below are the guide to testing one's own code.

func TestSlowDependencyGetsTheFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		getUser := command.Must(command.New(command.NewRegistry(), command.Spec[int, User]{
			Name: "users.get",
			Run: func(ctx context.Context, _ int) (User, error) {
				<-ctx.Done() // five seconds, on the bubble's clock
				return User{}, ctx.Err()
			},
			Fallback: fallback.Value[int](guest),
		}))
		res := getUser.ExecuteResult(t.Context(), 42)
		assert.Equal(t, guest, res.Value)
		assert.ErrorIs(t, res.Cause, timeout.ErrExceeded)
	})
}

func TestOpenCircuitIsHandled(t *testing.T) {
	reg := command.NewRegistry()
	getUser := command.Must(command.New(reg, command.Spec[int, User]{Name: "users.get", Run: fetchUser}))
	require.NoError(t, reg.Set("*", map[string]string{"circuit.mode": "force_open"}))
	_, err := getUser.Execute(t.Context(), 42)
	assert.ErrorIs(t, err, circuit.ErrOpen)
}
