"""Analyses of a table of embeddings: probes, neighbourhoods and projections."""
