"""The disposable local pool, and the story told on it."""
