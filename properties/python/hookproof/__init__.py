"""Hosts the hookproof engine for libraries written in Python. Nothing here is public API."""
