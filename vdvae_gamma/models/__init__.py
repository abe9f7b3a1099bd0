"""Networks. They know nothing of ranks, compilers or files."""
