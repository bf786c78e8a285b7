"""From bytes to observation ids: the column reader, patterns and vocabularies."""
