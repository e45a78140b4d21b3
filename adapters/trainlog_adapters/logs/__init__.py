"""The source of log files.

`source` claims the files, and `reading` takes one through these stages:

1. `text` decodes it, and `detection` chooses its reader; `likeness` tells a log from a data set.
2. A reader finds its records: `table/`, `json/`, `console/`, `bare_values` or `named_lists` for text, and `notebook/`
   or `saved/` for a file that is read whole. `grids` reads numbers with no names for several of them.
   A framework is a `dialect` on top of one of them.
3. `assemble/` makes runs of the records.
4. `groups` joins files that hold a metric each, and `beside/` adds settings, results, a date and an ending.
"""
