package config

// Level is where a value comes from. A greater level wins.
type Level uint8

// The levels, weakest first.
const (
	BuiltIn          Level = iota
	RegistryDefaults       // command.WithDefaults
	FileDefaults           // the defaults section of the settings file
	EtcdDefaults           // the defaults section in etcd
	Code                   // Spec.Settings
	File                   // the command's section of the settings file
	Etcd                   // the command's section in etcd
	OverrideAll            // set at run time for "*"
	Override               // set at run time for the command
	numLevels
)

func (l Level) String() string {
	return [numLevels]string{
		"built-in", "registry defaults", "file defaults", "etcd defaults",
		"code", "file", "etcd", "override for *", "override",
	}[l]
}

// Stack holds each level's values for one command.
type Stack [numLevels]Values

// Resolve returns the settings in force.
func (st *Stack) Resolve() Settings {
	s := Default()
	for _, v := range st {
		v.ApplyTo(&s)
	}
	return s
}

// Explanation is one key's value in force, and the level that set it.
type Explanation struct {
	Key, Value string
	Level      Level
}

// Explain returns an explanation for each key, in the order of [Keys].
func (st *Stack) Explain() []Explanation {
	s, all := st.Resolve(), make([]Explanation, len(table))
	for row := range table {
		all[row] = Explanation{Key: table[row].Name, Value: table[row].format(&s)}
		for level, v := range st {
			if v.rows&(1<<row) != 0 {
				all[row].Level = Level(level)
			}
		}
	}
	return all
}
