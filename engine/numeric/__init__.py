"""What every compiled kernel builds on: compiling, threads and SIMD-friendly functions."""
