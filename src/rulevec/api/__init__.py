"""The entry points: tasks or embeddings in; runs, answers, traces and pages out."""
