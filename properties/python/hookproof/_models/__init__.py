"""The networks of the libraries' own subjects, one module for each library.

They are plain `Network`s, made from tiny models and the public toggles. A module has `networks()`,
`USES`, which names the other libraries that those use, and perhaps `trained_networks()`, which are
for the profile `training`, and `stored_networks()`, which no search draws.
docs/libraries.md describes them.
"""
