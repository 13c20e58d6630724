"""Strategies by name, and the import of a user's file, package or notebook."""
