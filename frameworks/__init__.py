"""What runs inside a program's Python: the hook, its client, and an adapter for each framework."""
