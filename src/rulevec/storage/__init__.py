"""Atomic files, resumable folders and downloads."""
