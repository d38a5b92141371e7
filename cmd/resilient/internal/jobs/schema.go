package jobs

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable/pgstore"
)

func jobsSchemaCommand() *cobra.Command {
	var schema string
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the SQL that creates the tables for jobs in PostgreSQL",
		Long: `Print the SQL that creates the tables for jobs in PostgreSQL, for teams that apply
their migrations by hand. Run it in one transaction. This command contacts no database.`,
		Example: `  resilient jobs schema --pg-schema shop | psql --single-transaction -v ON_ERROR_STOP=1 -f - "$DATABASE_URL"`,
		Args:    cli.Operands(0, 0, "it takes no argument: name the schema with --pg-schema"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			script, err := pgstore.SchemaSQL(schema)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), script)
			return err
		},
	}
	addSchemaFlag(cmd, &schema)
	return cmd
}

func addSchemaFlag(cmd *cobra.Command, schema *string) {
	cmd.Flags().StringVar(schema, "pg-schema", pgstore.DefaultSchema, "`schema` of the jobs' tables in PostgreSQL")
}
