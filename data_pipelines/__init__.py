"""Records, readers, corpora, packing and feeds. Nothing here imports JAX."""
