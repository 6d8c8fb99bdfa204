"""One module for each subcommand. Heavy imports stay inside the functions, so that `--help` is quick."""
