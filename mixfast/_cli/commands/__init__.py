"""The subcommands, one module each. A module has `add_arguments(parser)` and `run(arguments)`."""
