"""Times Cofactor beside its peers. Run it with `./dev bench`, or `python -m benchmarks`."""
