"""How the ViT's loss is made fast: micro-batches, packing, graphs, compiling and the self-check."""
