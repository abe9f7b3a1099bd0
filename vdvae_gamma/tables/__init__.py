"""The paper's tables, with the results stored in runs beside its own."""
