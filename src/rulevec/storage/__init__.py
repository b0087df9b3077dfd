"""Files that are written whole or not at all, their formats, and folders of work that resumes."""
