"""The `certify` command, one file a subcommand. Each imports its work only when called."""
