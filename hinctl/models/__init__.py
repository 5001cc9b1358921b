"""The models that learn from a graph: networks, ridge, trees and their ensembles."""
