// Package storetest checks that a [durable.Store] keeps its contract. The
// memory, SQLite and etcd stores pass it, and a store of your own should:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) durable.Store { return openEmptyStore(t) })
//	}
package storetest
