"""The schema search: a genetic algorithm over a closed-form score, then real trainings of its finalists."""
