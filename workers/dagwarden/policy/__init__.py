"""Evidence in, verdicts out. Pure: no clock, randomness or I/O."""
