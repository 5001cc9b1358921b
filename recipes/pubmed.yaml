source: The tables are HNE's PubMed graph (Yang et al., TKDE 2020; github.com/Melinda315/WalkLM); the schema lists their columns.
schema: ../schemas/pubmed.yaml
seeds: [0, 1, 2]
refine: false
