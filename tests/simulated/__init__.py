"""A CUDA device on a machine without one, for a process of its own.

Tensors report `cuda:N`, so torch's real autocast rules and all of rulevec's CUDA branches run. It
proves placement, dtypes and counts. It says nothing about a real kernel, or about speed.
"""
