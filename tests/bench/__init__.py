"""The benchmark behind ./dev bench. docs/performance.md gives its method."""
