"""The only code that knows Redis keys. `keys.py` lists them; `lua/` has one script for each transition."""
