"""The account of one workflow: what happened to it, and a ticket for each bad place."""
