"""The ways in: a DAG, plain jobs, running work. Each ends in one Registration."""
