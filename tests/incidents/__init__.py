"""Staged stalls with known causes, and how often `why` names them. See docs/accuracy.md."""
