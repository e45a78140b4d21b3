"""One pass over the text: lines are gathered by their template, and their numbers kept as columns."""
