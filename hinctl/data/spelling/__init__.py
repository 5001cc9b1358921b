"""Numbers and dates as people write them. A spelling is chosen from a whole column, and never guessed."""
