"""Benchmarks. Each bench_NAME.py is a program that "./dev bench NAME" runs."""
