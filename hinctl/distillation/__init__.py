"""From a teacher to an MLP that needs no graph: HG2M and HG2M+."""
