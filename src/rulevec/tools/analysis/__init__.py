"""What a table of embeddings holds: probes, neighbourhoods, projections and exports."""
