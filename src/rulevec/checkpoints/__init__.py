"""Models on disk: our folders, VARC's files, and the Hugging Face Hub."""
