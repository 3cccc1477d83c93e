"""Database servers, each through its vendor's own driver. `opening.warehouse_for` picks one by its connection."""
