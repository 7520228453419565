"""The adapters for the libraries' own registries, with one folder for each.

docs/libraries.md has the evidence for each library's dialect.
"""
