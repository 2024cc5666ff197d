"""cubind beside its peers. `scripts/bench --help` says how to run it."""
