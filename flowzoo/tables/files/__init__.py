"""Tables in files: delimited text, Parquet, JSON Lines, Excel workbooks and .npy."""

from flowzoo.tables.files.cells import holds_numbers, numbers
from flowzoo.tables.files.reading import Chunk, read_chunks, read_table
from flowzoo.tables.files.writing import write_table

__all__ = ["Chunk", "holds_numbers", "numbers", "read_chunks", "read_table", "write_table"]
