"""What W&B's rows, config, summary and files mean for a run, wherever they are kept."""
