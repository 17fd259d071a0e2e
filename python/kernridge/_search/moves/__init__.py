"""The moves of a search. Each proposes starts from what has been found so far."""
