"""A run for people and for pandas. These take plain arrays and values, as the model calls on them."""
