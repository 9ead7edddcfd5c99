"""Attempts in, decisions out. Pure: no clock, randomness or I/O."""
