package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/redact"
)

var allKinds, kindNames, stateChanges = func() (all []events.Kind, names []string, changes []events.Kind) {
	for kind := range events.NumKinds {
		all, names = append(all, kind), append(names, kind.String())
		if kind.IsStateChange() {
			changes = append(changes, kind)
		}
	}
	return all, names, changes
}()

func parseKinds(names []string) (kinds []events.Kind, err error) {
	for _, name := range names {
		i := slices.IndexFunc(kindNames, func(known string) bool { return strings.EqualFold(known, name) })
		switch {
		case i >= 0:
			kinds = append(kinds, allKinds[i])
		case strings.EqualFold(name, "all"):
			kinds = append(kinds, allKinds...)
		default:
			return nil, adminapi.Refuse(http.StatusBadRequest, "unknown kind %.64q: did you mean %q?", name, check.Nearest(name, kindNames))
		}
	}
	if len(kinds) == 0 {
		return stateChanges, nil
	}
	return kinds, nil
}

// subject is the command or group that a client asked about. The zero value is everything.
type subject struct {
	reg     *command.Registry
	name    string
	group   string
	isGroup bool
	groups  map[string]string // of the commands met so far
}

func (p *process) subject(name string) (subject, error) {
	if name == "" || name == adminapi.EveryCommand {
		return subject{}, nil
	}
	member, group, err := p.resolve(name)
	return subject{p.reg, name, group, member != name, make(map[string]string)}, refusal(err)
}

// concerns reports whether an event of that kind and Command is about s.
func (s subject) concerns(kind events.Kind, name string) bool {
	switch {
	case s.name == "":
		return true
	case catalog.Kinds[kind].Topic.Shared():
		return name == s.group
	case !s.isGroup, name == "", name == adminapi.EveryCommand:
		return name == s.name
	}
	if _, ok := s.groups[name]; !ok {
		s.groups[name], _ = s.reg.GroupOf(name)
	}
	return s.groups[name] == s.group
}

func toWire(e events.Event) adminapi.Event {
	wire := adminapi.Event{
		Kind: e.Kind.String(), Time: e.Time, Command: e.Command, Partition: redact.Clip(e.Partition, maxPartition),
		Attempt: e.Attempt, DurationMS: adminapi.Milliseconds(e.Duration), Reason: e.Reason,
	}
	if e.Err != nil {
		wire.Error = redact.Error(e.Err, maxEventError)
	}
	for _, c := range e.Changes {
		wire.Changes = append(wire.Changes, adminapi.Difference(c))
	}
	return wire
}

// Follow implements [adminapi.API]. Events that emit does not keep up with are dropped.
func (p *process) Follow(ctx context.Context, name string, kindNames []string, emit func(adminapi.Event) error) error {
	kinds, err := parseKinds(kindNames)
	if err != nil {
		return err
	}
	s, err := p.subject(name)
	if err != nil {
		return err
	}
	sub := p.reg.Events().Subscribe(kinds...)
	defer sub.Close()
	var reported uint64
	send := func(e adminapi.Event) error {
		dropped := sub.Dropped()
		e.Dropped, reported = dropped-reported, dropped
		return emit(e)
	}
	heartbeat := time.NewTicker(adminapi.HeartbeatEvery)
	defer heartbeat.Stop()
	for err = send(adminapi.Event{Kind: adminapi.Heartbeat, Time: time.Now()}); err == nil; {
		select {
		case e := <-sub.C:
			if s.concerns(e.Kind, e.Command) {
				err = send(toWire(e))
			}
		case now := <-heartbeat.C:
			err = send(adminapi.Event{Kind: adminapi.Heartbeat, Time: now})
		case <-ctx.Done():
			return nil
		}
	}
	return err
}
