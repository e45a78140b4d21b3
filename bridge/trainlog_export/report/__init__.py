"""Tells people what a call did: what needs a look, the commands that overrule a decision, and the report file."""
