"""Learning embeddings: GloVe, and objectives that share one PyTorch training loop."""
