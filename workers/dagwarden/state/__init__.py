"""The only owner of the home folder's files."""
