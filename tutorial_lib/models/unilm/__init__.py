"""UniLMv2: one BERT that learns to read and to write, through its mask alone."""
