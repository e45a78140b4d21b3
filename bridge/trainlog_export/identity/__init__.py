"""When two things are the same run: one comparison of points and one rule, for sources and stored runs alike."""
