"""The one trainer: its step, loop, devices, checkpoints, profiling and cross-validation."""
