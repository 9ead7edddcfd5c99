"""Telling the user: the report that is left when the work ends, and messages by mail or chat."""
