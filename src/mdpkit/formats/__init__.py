"""Files and tables: `read` and `write` choose among `tables/`, `checkers/` and the stored Parquet model."""
