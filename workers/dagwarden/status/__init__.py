"""The snapshot of now, and the words in which the terminal, the page, mail and reports tell it."""
