"""The atomic graph: its file, its form in memory, selections and pre-propagation."""
