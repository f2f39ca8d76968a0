"""Feature sources, the store that keeps their output, and the work of the `features` command."""
