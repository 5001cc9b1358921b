"""The verbs, as functions. Each returns the object that its command prints with --json."""
