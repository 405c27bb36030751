"""From a delimited text file to numbers, and back with a column of labels."""
