"""Recipes, the cache of their stages, their gates and the record of a run. None of it imports torch."""
