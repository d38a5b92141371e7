package command

import (
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/setting"
)

// levelStack holds the values that each level gives.
type levelStack [config.Override + 1]config.Values

// resolve returns the settings in force.
func (st *levelStack) resolve() config.Settings {
	s := config.Default()
	for _, v := range st {
		v.ApplyTo(&s)
	}
	return s
}

// explain returns each key's value and the strongest level that gives it.
func (st *levelStack) explain() (all []config.Explanation) {
	s := st.resolve()
	for _, k := range setting.Keys() {
		e := config.Explanation{Key: k.Name, Value: k.Format(&s)}
		for level, v := range st {
			if k.In(v) {
				e.Level = config.Level(level)
			}
		}
		all = append(all, e)
	}
	return all
}
