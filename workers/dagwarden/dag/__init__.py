"""The line-preserving DAG reader, and the guarded copy."""
