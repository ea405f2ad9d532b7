"""A run: its phases, the shards that they are made of, and the workers that take those."""
