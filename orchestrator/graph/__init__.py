"""What users declare: schemas, reducers, nodes and edges. No I/O."""
