"""Any solver's answers: reading them, scoring them, comparing two, and pooling several."""
