"""One module a command. Each imports what it needs when it runs, so that `inv --help` stays quick."""
