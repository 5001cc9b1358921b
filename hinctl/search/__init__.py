"""The schema search: a closed-form score for every candidate, then ever dearer trainings of ever fewer."""
