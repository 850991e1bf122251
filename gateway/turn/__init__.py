"""The path of one turn, and the work that follows it in the background."""
