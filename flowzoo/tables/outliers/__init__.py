"""A p-value for each row of a table, and the column that makes the row odd."""
