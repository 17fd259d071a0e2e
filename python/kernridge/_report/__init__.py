"""What a tuned model says of itself: its summary, and the errors around its choice."""
