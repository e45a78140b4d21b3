"""Takes the sources of a call through the stages: once or again and again, here or in workers."""
