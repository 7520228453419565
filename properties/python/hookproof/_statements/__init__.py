"""Performs the autograd and compile lines. Each framework's `statements.py` completes these."""
