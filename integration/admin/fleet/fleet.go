// Package fleet is the client of the admin API, for one process or many. It finds
// them, asks them all at once, and merges their answers into the types that one
// process answers with. The fleet's dashboard and the command-line tool are built on it.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
)

const (
	// DefaultWait is the default of [Config.Wait].
	DefaultWait = time.Second
	// lookupEvery is how often DNS records are looked up, and watched processes are
	// asked even if nobody is looking.
	lookupEvery = 5 * time.Second
	// noteworthy is how long a process counts as new, or as restarted.
	noteworthy = 10 * time.Minute
	maxNotes   = 200
)

// Config says where the processes are.
type Config struct {
	// Addresses has the URLs of admin handlers. A host name stands for each address
	// of its DNS record.
	Addresses []string
	Token     string // sent with every request
	// By and Via sign the changes that name nobody: see [adminapi.Origin].
	By, Via string
	// Editor, if there is one, stores changes in the Store "etcd" or "redis". There may
	// then be no addresses, and it is not known where a change is in force.
	Editor config.Editor
	Store  string
	// Resolver and Transport default to those of packages net and http.
	Resolver  *net.Resolver
	Transport *http.Transport
	// Wait is how long after the latest answer a further one is still waited for.
	Wait time.Duration
	// Serve is for a fleet behind a dashboard. It keeps every command's history, notices
	// restarts while nobody asks, and reports a refused Token as 424, so that a user does
	// not take their own for wrong.
	Serve bool
}

// Fleet is an [adminapi.API], and is safe for concurrent use. Its answers share memory with later ones, so
// callers must not write through their pointers, slices or maps.
type Fleet struct {
	ctx       context.Context
	config    Config
	addresses []address
	started   time.Time
	journal   journal
	storing   sync.Mutex // held through a stored change

	mu         sync.Mutex
	targets    [][]target // by address, from its last good lookup
	processes  map[string]*process
	unresolved []adminapi.Miss
	notes      []adminapi.Event // about processes, oldest first
	asked      time.Time        // for the status, last
}

// New looks up the addresses, and follows their records until ctx ends.
func New(ctx context.Context, c Config) (*Fleet, error) {
	if len(c.Addresses) == 0 && c.Editor == nil {
		return nil, errors.New("no address: give the URL of an admin handler, " + exampleAddress)
	}
	if _, known := storeLevels[c.Store]; c.Editor != nil && !known || c.Editor == nil && c.Store != "" {
		return nil, errors.New(`an Editor and a Store, "etcd" or "redis", go together: give both or neither`)
	}
	c.Wait = cmp.Or(c.Wait, DefaultWait)
	if c.Transport == nil {
		c.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	}
	f := &Fleet{ctx: ctx, config: c, started: time.Now(), targets: make([][]target, len(c.Addresses))}
	f.journal.entries = make(map[string]*entry)
	for _, text := range c.Addresses {
		a, err := parseAddress(text)
		if err != nil {
			return nil, err
		}
		f.addresses = append(f.addresses, a)
	}
	f.lookUp(ctx)
	go func() {
		for clock.Sleep(ctx, lookupEvery) == nil {
			f.lookUp(ctx)
		}
	}()
	if c.Serve {
		go f.watch()
	}
	return f, nil
}

// watch asks for the status whenever nobody else has for a while.
func (f *Fleet) watch() {
	for err := error(nil); err == nil; err = clock.Sleep(f.ctx, lookupEvery) {
		f.mu.Lock()
		due := time.Since(f.asked) >= lookupEvery
		f.mu.Unlock()
		if due {
			f.statuses(f.ctx)
		}
	}
}

// lookUp brings the processes up to date with the DNS records.
func (f *Fleet) lookUp(ctx context.Context) {
	found, problems := make([][]target, len(f.addresses)), make([]error, len(f.addresses))
	var lookups sync.WaitGroup
	for i, a := range f.addresses {
		lookups.Go(func() { found[i], problems[i] = a.targets(ctx, &f.config) })
	}
	lookups.Wait()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.unresolved = nil
	for i, err := range problems {
		if err != nil {
			f.unresolved = append(f.unresolved, adminapi.Miss{Process: f.addresses[i].name, Error: err.Error()})
		}
		// A resolver that fails says nothing about the processes.
		if dns, _ := errors.AsType[*net.DNSError](err); err == nil || dns != nil && dns.IsNotFound {
			f.targets[i] = found[i]
		}
	}
	f.replaceProcesses(slices.Concat(f.targets...))
}

// replaceProcesses keeps those that are among the targets, and adds the rest. The lock is held.
func (f *Fleet) replaceProcesses(targets []target) {
	before := f.processes
	f.processes = make(map[string]*process, len(targets))
	for _, t := range targets {
		p := cmp.Or(f.processes[t.name], before[t.name])
		if p == nil {
			p = newProcess(f, t)
			if before != nil {
				p.joined = time.Now()
				f.addNote(adminapi.ProcessJoined, p, "")
			}
		}
		f.processes[t.name] = p
	}
	for name, p := range before {
		if f.processes[name] == nil {
			p.close()
			f.addNote(adminapi.ProcessLeft, p, "")
		}
	}
}

// members returns the processes by name, and the addresses that could not be looked up.
func (f *Fleet) members() ([]*process, []adminapi.Miss) {
	f.mu.Lock()
	defer f.mu.Unlock()
	byName := func(a, b *process) int { return cmp.Compare(a.name, b.name) }
	return slices.SortedFunc(maps.Values(f.processes), byName), slices.Clone(f.unresolved)
}

// forget drops the answers that a change may have made untrue.
func (f *Fleet) forget() {
	processes, _ := f.members()
	for _, p := range processes {
		p.forget()
	}
}

// IsOne reports whether the fleet was given one address, which stands for one process.
func (f *Fleet) IsOne() bool {
	processes, _ := f.members()
	return len(f.addresses) == 1 && len(processes) <= 1
}

// note keeps what has happened to a process for the feed.
func (f *Fleet) note(kind string, p *process, problem string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addNote(kind, p, problem)
}

func (f *Fleet) addNote(kind string, p *process, problem string) {
	f.notes = append(f.notes[max(len(f.notes)+1-maxNotes, 0):], processEvent(kind, p, problem))
}

func processEvent(kind string, p *process, problem string) adminapi.Event {
	return adminapi.Event{Kind: kind, Time: time.Now(), Processes: []string{p.name}, Error: problem}
}
