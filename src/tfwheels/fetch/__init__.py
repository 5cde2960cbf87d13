"""Everything that touches the network before a build: resolving locks and filling the store."""
