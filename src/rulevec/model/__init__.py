"""A model: the canvas, the network, the embeddings that steer it, and its loss."""
