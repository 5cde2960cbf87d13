"""The Bazel driver: fetch, then compile with no network, sized to the machine and able to resume."""
