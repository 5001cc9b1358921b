"""Time: examples at cut-offs, and what each can see of the past, as one table for the compiler."""
