# HNE's PubMed graph (Yang et al., TKDE 2020), without features. links.csv.gz has source, target, relation and weight;
# nodes.csv.gz has id, name and type; test_pairs.csv.gz has source, target and linked. Mention counts are left out.
tables:
  gene: {source: nodes.csv.gz, where: type = 0, key: id, columns: {}}
  disease: {source: nodes.csv.gz, where: type = 1, key: id, columns: {}}
  chemical: {source: nodes.csv.gz, where: type = 2, key: id, columns: {}}
  species: {source: nodes.csv.gz, where: type = 3, key: id, columns: {}}
  gene_gene:
    source: links.csv.gz
    where: relation = 0
    edge: [source, target]
    columns: {source: {ref: gene}, target: {ref: gene}}
  gene_disease:
    source: links.csv.gz
    where: relation = 1
    edge: [source, target]
    columns: {source: {ref: gene}, target: {ref: disease}}
  disease_disease:
    sql: >
      SELECT source, target, 1 AS linked, 'train' AS split FROM links WHERE relation = 2
      UNION ALL SELECT source, target, linked, 'test' FROM test_pairs
    edge: [source, target]
    columns: {source: {ref: disease}, target: {ref: disease}}
  chemical_gene:
    source: links.csv.gz
    where: relation = 3
    edge: [source, target]
    columns: {source: {ref: chemical}, target: {ref: gene}}
  chemical_disease:
    source: links.csv.gz
    where: relation = 4
    edge: [source, target]
    columns: {source: {ref: chemical}, target: {ref: disease}}
  chemical_chemical:
    source: links.csv.gz
    where: relation = 5
    edge: [source, target]
    columns: {source: {ref: chemical}, target: {ref: chemical}}
  chemical_species:
    source: links.csv.gz
    where: relation = 6
    edge: [source, target]
    columns: {source: {ref: chemical}, target: {ref: species}}
  species_gene:
    source: links.csv.gz
    where: relation = 7
    edge: [source, target]
    columns: {source: {ref: species}, target: {ref: gene}}
  species_disease:
    source: links.csv.gz
    where: relation = 8
    edge: [source, target]
    columns: {source: {ref: species}, target: {ref: disease}}
  species_species:
    source: links.csv.gz
    where: relation = 9
    edge: [source, target]
    columns: {source: {ref: species}, target: {ref: species}}
task:
  link: disease_disease
  label: linked
  split: {column: split}
