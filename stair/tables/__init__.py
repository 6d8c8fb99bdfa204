"""Tables: the paper's, those of the error analysis, and their formats."""
