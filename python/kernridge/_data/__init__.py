"""Users' data: its checks, its columns, and sources of rows."""
