"""A W&B server: its API, and uploads through the real client."""
