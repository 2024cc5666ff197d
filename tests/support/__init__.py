"""What the tests and the benchmark share. It needs nothing beyond the standard library."""
