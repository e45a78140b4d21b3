"""What MLflow keeps beside runs. Each kind is a `Collection`, which the source reads and the sink writes."""
