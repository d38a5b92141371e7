package durable

import "sync"

// roster lists the drivers of this process, by their job's id. A job has at most
// one. So if a job is stored as ours and has none, the answer to a write was lost,
// and no handler was called for it.
type roster struct {
	mu      sync.Mutex
	drivers map[string]*driver
}

// drive gives a job a driver, which must be released. It returns nil if the job has one already.
func (q *Queue) drive(k handler, id string, sh *shift, s *session) *driver {
	d := &driver{q: q, kind: k, id: id, shift: sh, session: s, released: make(chan struct{})}
	r := &q.drivers
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drivers[id] != nil {
		return nil
	}
	if r.drivers == nil {
		r.drivers = map[string]*driver{}
	}
	r.drivers[id] = d
	return d
}

func (r *roster) remove(d *driver) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.drivers, d.id)
}

// of returns nil if the job has no driver.
func (r *roster) of(id string) *driver {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.drivers[id]
}

// owned returns the drivers whose jobs have an owner, by the version that they know.
func (r *roster) owned() map[*record]*driver {
	r.mu.Lock()
	defer r.mu.Unlock()
	owned := make(map[*record]*driver, len(r.drivers))
	for _, d := range r.drivers {
		if job := d.job(); job != nil && job.Owner != "" {
			owned[job] = d
		}
	}
	return owned
}
