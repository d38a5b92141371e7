package retrypolicy

import "time"

// Begin is temporary: fill in a Loop instead.
func (r *Rules) Begin(l *Loop, began time.Time, b interface{ self() *Budget }) {
	*l = Loop{Rules: r, Began: began, Budget: b.self()}
}

func (b *Budget) self() *Budget { return b }
