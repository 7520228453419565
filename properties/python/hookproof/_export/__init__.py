"""Writes a program as a script that needs only the library under test."""
