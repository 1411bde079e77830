"""ecx beside its PyTorch twins. `python -m benchmarks --help` says how to run them."""
