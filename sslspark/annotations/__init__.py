"""From columns, files and earlier runs to one label for each labelled row."""
