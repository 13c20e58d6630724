"""Prose, tables and pictures."""
