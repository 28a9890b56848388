"""SIMD kernels, the thread pool and the plan runner. Nothing here knows of graphs."""
