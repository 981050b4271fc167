"""What `inspect` and `stats` show: one description of each, rendered for a terminal, as JSON or as a page."""
