package bulkhead

// callers is what is known of those who call.
type callers struct {
	deadline float64 // the median of the time that they allow; 0 until one has come

	patience   float64 // the time after which they give up; 0 until many have
	patienceAt float64
	gaveUp     float64 // lately, less those who were answered
	gaveUpFrom float64
	gaveUpTime average
}

// budget returns how long a usual caller waits for an answer.
func (c *callers) budget() float64 {
	if c.deadline == 0 {
		return c.bound(endless)
	}
	return c.bound(c.deadline)
}

// bound returns how long a caller waits whose deadline allows this long.
func (c *callers) bound(allowed float64) float64 {
	if c.patience > 0 {
		return min(allowed, c.patience)
	}
	return allowed
}

func (c *callers) learn(x *sample, usual float64) {
	e := x.event
	if budget := min(e.budget, endless); budget > 0 {
		if c.deadline > 0 {
			budget = min(max(budget, c.deadline/clearly), c.deadline*clearly)
		}
		c.deadline = budget
	}
	if e.kind == answered && e.spent > clearly*c.patience || x.now-c.patienceAt > patienceLife {
		c.patience = 0
	}
	c.gaveUp = max(c.gaveUp-x.answers, 0)
	if e.kind == gaveUp && e.spent > surely*usual {
		c.learnPatience(x.now, e.spent)
	}
}

// learnPatience takes a caller who gave up. It takes many, who outnumber those who
// are answered, and who do not all leave together, as those of one request do.
func (c *callers) learnPatience(now, spent float64) {
	if c.gaveUp == 0 {
		c.gaveUpFrom, c.gaveUpTime = now, average{}
	}
	c.gaveUp = min(c.gaveUp+1, 2*manyGaveUp)
	c.gaveUpTime.add(spent, 1, 1-1.0/manyGaveUp)
	if c.gaveUp >= manyGaveUp && now-c.gaveUpFrom >= leastProof {
		c.patience, c.patienceAt = c.gaveUpTime.value(), now
	}
}
