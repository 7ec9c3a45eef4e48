"""Reading labelled datasets. Nothing here writes into one."""
