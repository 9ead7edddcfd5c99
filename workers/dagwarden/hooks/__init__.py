"""What a custom hook is given, and what it may ask for."""
