"""Statistics of nccl-tests' measurements."""
