"""vLLM. What Inductor and Triton keep in its folder is theirs."""
