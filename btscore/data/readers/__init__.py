"""Read files and DataFrames as vendors and spreadsheets write them."""
