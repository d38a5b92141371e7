package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

// EtcdFlags are the credentials for an etcd cluster. The password has no flag,
// since every user of a machine can read a command line.
type EtcdFlags struct{ ca, cert, key, user string }

// Add gives cmd the flags.
func (f *EtcdFlags) Add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.ca, "etcd-ca", "", "`file` with the certificates to trust for etcd (or $RESILIENT_ETCD_CA)")
	flags.StringVar(&f.cert, "etcd-cert", "", "`file` with the client certificate for etcd (or $RESILIENT_ETCD_CERT)")
	flags.StringVar(&f.key, "etcd-key", "", "`file` with that certificate's key (or $RESILIENT_ETCD_KEY)")
	flags.StringVar(&f.user, "etcd-user", "", "etcd user `name` (or $RESILIENT_ETCD_USER); the password is $RESILIENT_ETCD_PASSWORD")
}

// Config returns the credentials for the cluster at url, from the flags or else the environment.
func (f *EtcdFlags) Config(url string) etcdconn.Config {
	return etcdconn.Config{
		URL:      url,
		CAFile:   cmp.Or(f.ca, os.Getenv("RESILIENT_ETCD_CA")),
		CertFile: cmp.Or(f.cert, os.Getenv("RESILIENT_ETCD_CERT")),
		KeyFile:  cmp.Or(f.key, os.Getenv("RESILIENT_ETCD_KEY")),
		Username: cmp.Or(f.user, os.Getenv("RESILIENT_ETCD_USER")),
		Password: os.Getenv("RESILIENT_ETCD_PASSWORD"),
	}
}
