"""The `ecx` command. Flags are defined here and nowhere else."""
