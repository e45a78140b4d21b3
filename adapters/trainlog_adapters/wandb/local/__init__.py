"""Run folders and their `.wandb` files."""
