"""The compiled core, memory, progress and threads."""
