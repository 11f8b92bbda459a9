"""Prints made-up invoices as CSV: python documents.py 10000 > documents.csv"""

import csv
import sys
from datetime import date, timedelta

rows = csv.writer(sys.stdout)
rows.writerow(["file", "text"])
for number in range(1, int(sys.argv[1]) + 1):
    due = date(2030, 1, 1) + timedelta(days=number % 365)
    text = f"Invoice INV-{number}\nFrom: Supplier {number % 40}\nPlease pay {number * 3}.50 EUR by {due}."
    rows.writerow([f"scan-{number}.pdf", text])
