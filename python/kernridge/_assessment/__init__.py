"""How well a tuned model will do on new rows."""
