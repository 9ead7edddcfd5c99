"""A seeded discrete-event model of DAGMan and a pool, which drives the shipped policy."""
