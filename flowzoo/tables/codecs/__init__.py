"""Between a table's rows and the coordinates that layers take."""
