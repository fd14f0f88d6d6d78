"""The benchmark: redoubt beside its peers. docs/benchmarks.md gives the method."""
