"""The benchmarks behind `./ops/bench`, `./ops/recovery` and `./ops/scale`."""
