"""The adapters that come with hookproof. docs/libraries.md has the evidence for their dialects."""
