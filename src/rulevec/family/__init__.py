"""An endless family of elementary rules: words, the program that runs them, and grids for them."""
