"""Files to typed records: one module per format. Nothing here tokenizes."""
