"""The checks of `dagwarden doctor`. None of them changes anything."""
