"""What fitting leaves behind: embeddings, votes, submissions and runs."""
