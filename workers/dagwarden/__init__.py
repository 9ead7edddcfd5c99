"""Black-hole protection for HTCondor DAGMan workflows."""
