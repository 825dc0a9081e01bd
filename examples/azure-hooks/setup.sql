CREATE TABLE IF NOT EXISTS store_totals (day DATE, store VARCHAR, units INTEGER)
