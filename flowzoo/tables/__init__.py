"""Everything about tables: their files, columns, codecs, questions and pictures."""
