"""Benchmarks: graphdsl beside other engines, on the same models."""
