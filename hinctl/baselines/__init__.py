"""What a data scientist would try without a graph, to set hinctl's scores beside."""
