"""Read a file into a table, then infer the task and its labelled rows from the table."""
