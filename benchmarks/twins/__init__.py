"""The same networks in PyTorch. Each reads ecx's weights, and lays its batches out as suits PyTorch."""
